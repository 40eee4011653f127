/**
 * The one selection: a range, tracks, marks or a span, a function and transforms. Every panel and
 * Save ask rprof for it through these functions, and the breadcrumbs name its parts.
 */

import { duration } from './format.js';
import { isOffline } from './offline.js';
import { timeText } from './run.js';
import { parseRange, state, toggled } from './state.js';

/** @typedef {import('./api.js').Status} Status */
/** @typedef {import('./api.js').Parameters} Parameters */
/** @typedef {Partial<import('./state.js').State>} Changes */

/** Names and blocked time can come this many milliseconds after their samples. */
const SETTLING = 3000;
/** The views that are about the chosen function. */
export const FUNCTION_VIEWS = ['callers', 'lines', 'source'];
/** @type {Changes} */
export const NO_MARK = { mark: '', slowest: '', tag: [], lengths: '', span: '', spanName: '' };
/** @type {Record<string, string>} */
const TRANSFORM_WORDS = { focus: 'Focus on', hide: 'Hide', drop: 'Drop' };

/**
 * The parameters for a range, and a version that changes while its events still can.
 * @param {Status} status
 * @param {import('./state.js').Range | null} range
 * @returns {[Parameters, string]}
 */
export function timesOf({ run, from, to, isLive, window }, range = selectedRange()) {
  if (!range) {
    const last = window && state.last !== 'all' ? state.last : '';
    return [{ last }, [run, from, to, isLive].join()];
  }
  const version = [run, Math.max(from, range.from), Math.min(to, range.to + SETTLING), isLive];
  return [{ from: String(range.from), to: String(range.to) }, version.join()];
}

/** The range that was picked, or else the one that the timeline stays at. */
export function selectedRange() {
  return parseRange(state.range) ?? parseRange(state.shown);
}

/**
 * Which events are selected, however their stacks are shown. That is what Save keeps.
 * @param {Status} status
 * @returns {Parameters}
 */
export function events(status) {
  const { process, tid, mark, slowest, tag, span, gpuIdle, transform } = state;
  const lengths = parseRange(state.lengths);
  const limits = lengths && { minLength: `${lengths.from}ns`, maxLength: `${lengths.to}ns` };
  return {
    ...timesOf(status)[0],
    process,
    tid,
    mark,
    slowest,
    tag,
    ...limits,
    span,
    gpuIdle,
    transform,
  };
}

/**
 * How their stacks are shown.
 * @param {Status} status
 * @returns {Parameters}
 */
export function frames(status) {
  const { noKernel, foldRecursion } = state;
  return {
    show: state.show || status.show,
    hideIdle: hidesIdle(status) ? '1' : '',
    noKernel,
    foldRecursion,
  };
}

/**
 * What trees are compared with.
 * @param {Status} status
 * @returns {Parameters | null}
 */
export function baseline(status) {
  const range = parseRange(state.baseline);
  if (range) return { baselineFrom: String(range.from), baselineTo: String(range.to) };
  return status.baseline && !state.baseline ? { baselineFile: '1' } : null;
}

/** It is the same in every view, so that a function's share is too. @param {Status} status */
export function weightOf({ weights, treeWeight }) {
  return weights.some(({ name }) => name === state.weight) ? state.weight : treeWeight;
}

/** @param {Status} status */
export function hidesIdle(status) {
  return status.hidesIdle !== (state.idle !== '');
}

/** Whether anything but the time on the screen narrows it. */
export function isNarrowed() {
  const { process, tid, range, mark, span, gpuIdle, transform } = state;
  return [process, tid, range, mark, span, gpuIdle, transform].some((it) => it.length > 0);
}

/** @param {import('./state.js').Range} range */
function rangeWords({ from, to }) {
  return [from, to].map((time) => timeText(time, (to - from) / 100)).join(' to ');
}

/**
 * Each part, with the change that undoes it.
 * @param {Status} status
 * @returns {[string, Changes][]}
 */
export function breadcrumbs(status) {
  const [range, before, lengths] = [state.range, state.baseline, state.lengths].map(parseRange);
  const calls = [
    state.slowest && `the slowest ${state.slowest}% of`,
    state.mark,
    ...state.tag,
    lengths && `of ${duration(lengths.from)} to ${duration(lengths.to)}`,
  ];
  /** @type {(list: string[], crumb: (item: string, at: number) => [string, Changes]) => [string, Changes][]} */
  const each = (list, crumb) => list.map(crumb);
  /** @type {[unknown, Changes][]} */
  const fromServer = [
    [range && rangeWords(range), { range: '' }],
    ...each(state.process, (name) => [
      name || '[unnamed]',
      { process: toggled(state.process, name) },
    ]),
    ...each(state.tid, (tid) => [`Thread ${tid}`, { tid: toggled(state.tid, tid) }]),
    [
      state.mark && `Inside ${calls.filter(Boolean).join(' ')}`,
      { ...NO_MARK, span: state.span, spanName: state.spanName },
    ],
    [state.span && `Inside ${state.spanName || `span ${state.span}`}`, { span: '', spanName: '' }],
    ...each(state.transform, (text, at) => {
      const [action = '', , ...name] = text.split(':');
      return [
        `${TRANSFORM_WORDS[action]} ${name.join(':')}`,
        { transform: state.transform.toSpliced(at, 1), zoom: '' },
      ];
    }),
    [state.foldRecursion && 'Recursion folded', { foldRecursion: '', zoom: '' }],
    [state.noKernel && 'No kernel', { noKernel: '', zoom: '' }],
    [
      ['flame', 'tree'].includes(state.view) &&
        baseline(status) &&
        `Compared with ${before ? rangeWords(before) : status.baseline}`,
      { baseline: status.baseline ? 'off' : '' },
    ],
  ];
  /** @type {[unknown, Changes][]} */
  const all = [
    ...(isOffline ? [] : fromServer),
    [state.view === 'flame' && state.zoom && 'Zoomed in', { zoom: '' }],
    [FUNCTION_VIEWS.includes(state.view) && state.function, { function: '' }],
  ];
  return all.flatMap(([name, undo]) => (name ? [[String(name), undo]] : []));
}
