/** Asks rprof for what the state calls for, and shows the answers. */

import { openIds, showCallTree } from './call-tree.js';
import { hidesIdle, showBasis, showControls, showTheme, viewsOf, weightOf } from './controls.js';
import { byId } from './dom.js';
import { layOutSoon, showFlame } from './flame.js';
import { percent } from './format.js';
import { listenToKeys } from './keys.js';
import { amount, link, showDetail, shownMatches } from './nodes.js';
import { offerProbes } from './probes.js';
import { Channel, NoAnswer, Refused, ask, isOffline } from './source.js';
import { change, onChange, parseRange, state } from './state.js';
import { showTable } from './table.js';
import { redrawTimeline, showTimeline } from './timeline-input.js';
import { hideTooltip } from './tooltip.js';

/** @typedef {import('./source.js').Status} Status */
/** @typedef {import('./source.js').Parameters} Parameters */

const LIVE_PAUSE = 60;
const LONGEST_PAUSE = 2000;
const RETRY_PAUSE = 1000;
/** Names and blocked time can come this many milliseconds after their samples. */
const SETTLING = 3000;
const BUCKET_PIXELS = 2;

/** @type {Status | null} */
let status = null;
let trouble = '';
const [timelineChannel, panelChannel] = [new Channel(), new Channel()];

/**
 * The parameters for a range, and a version that changes while its events still can.
 * @param {Status} status
 * @param {import('./state.js').Range | null} range
 * @returns {[Parameters, string]}
 */
function timesOf({ run, from, to, isLive, window }, range) {
  if (!range)
    return [
      window && state.last !== 'all' ? { last: state.last } : {},
      [run, from, to, isLive].join(),
    ];
  const version = [
    run,
    Math.max(from, range.from),
    Math.min(to, range.to + SETTLING),
    isLive,
  ].join();
  return [{ from: String(range.from), to: String(range.to) }, version];
}

/**
 * @param {string} id A panel, or `empty`.
 * @param {string} text Why it is empty.
 */
function openPanel(id, text = '') {
  for (const panel of ['flame', 'tree', 'table', 'empty']) byId(panel).hidden = panel !== id;
  byId('empty').textContent = text;
  byId('matched').textContent = '';
  if (id === 'empty') showDetail(null);
}

/** @param {Status} status */
function whyEmpty(status) {
  if (state.search && byId('table').hidden === false)
    return `Nothing here matches “${state.search}”.`;
  if (status.isLive && status.to < 1000) return 'Waiting for the first samples…';
  if (
    state.process.length + state.tid.length > 0 ||
    state.range ||
    state.mark ||
    state.span ||
    state.gpuIdle
  ) {
    return 'Nothing was recorded in this selection. Escape widens it.';
  }
  if (status.hasOffCpu) return 'Nothing of this kind was recorded in this time.';
  return 'No samples in this time: nothing ran on a CPU. With --off-cpu, rprof also shows what threads wait for.';
}

/**
 * @param {Status} status
 * @param {string} view
 * @param {import('./nodes.js').TreeAnswer} answer
 */
function showTree(status, view, answer) {
  if (answer.nodes.length === 0 || (view === 'flame' && answer.total === 0)) {
    byId('table').hidden = true;
    return openPanel('empty', whyEmpty(status));
  }
  const tree = link(answer, view === 'callers' || state.inverted !== '');
  openPanel(view === 'flame' ? 'flame' : 'tree');
  (view === 'flame' ? showFlame : showCallTree)(tree);
  const matched = answer.matched ?? shownMatches(tree);
  const share = `${isOffline ? 'At least ' : ''}${percent(matched, answer.whole)} matches (${amount(tree, matched)})`;
  if (state.search) byId('matched').textContent = matched > 0 ? share : 'No match';
}

/**
 * @param {Status} status
 * @param {Parameters} picks
 */
function refreshPanel(status, picks) {
  const view = viewsOf(status).some(([name]) => name === state.view) ? state.view : 'flame';
  const isTree = ['flame', 'tree', 'callers'].includes(view);
  const [times, version] = timesOf(status, parseRange(state.range) ?? parseRange(state.shown));
  const { search, zoom, threads, sort, ascending } = state;
  /** @type {Parameters} */
  const parameters = {
    ...times,
    ...picks,
    ...(isTree ? { threads } : { sort, ascending }),
    ...(view === 'flame' ? { zoom } : isTree && { open: openIds() }),
    ...(['callers', 'lines'].includes(view) && { function: state.function }),
    show: state.show || status.show,
    hideIdle: hidesIdle(status) ? '1' : '',
    weight: weightOf(status),
    by: isTree || view === 'flat' ? state.by : 'function',
    search,
  };
  const lacksFunction = view === 'callers' && !state.function;
  const name = lacksFunction
    ? 'status'
    : view === 'flame' || view === 'tree'
      ? state.inverted
        ? 'inverted'
        : 'tree'
      : view;
  const asked = [state.view, state.inverted].join();
  return panelChannel.want(
    name,
    lacksFunction ? {} : parameters,
    `${view} ${version}`,
    (answer) => {
      if (asked !== [state.view, state.inverted].join()) return;
      showBasis(answer.basis ?? null);
      if (lacksFunction)
        openPanel(
          'empty',
          'Choose a function in the flame graph, the call tree or the list of functions, and then Callers.',
        );
      else if (answer instanceof NoAnswer) openPanel('empty', answer.message);
      else if (isTree) showTree(status, view, answer);
      else {
        openPanel('table');
        if (showTable(answer) === 0) openPanel('empty', whyEmpty(status));
      }
    },
  );
}

/** @param {Status} status */
function refreshTimeline(status) {
  if (!status.hasTimes) return null;
  const [times, version] = timesOf(status, parseRange(state.shown));
  const buckets = String(Math.ceil(byId('graphs').clientWidth / BUCKET_PIXELS));
  return timelineChannel.want(
    'timeline',
    { ...times, buckets, unfold: state.toggled, counters: state.counters },
    version,
    (answer) => {
      if (!(answer instanceof NoAnswer)) showTimeline(answer, status);
    },
  );
}

async function refresh() {
  if (!status) return;
  const picks = {
    process: state.process,
    tid: state.tid,
    mark: state.mark,
    slowest: state.slowest,
    tag: state.tag,
    span: state.span,
    gpuIdle: state.gpuIdle,
    noKernel: state.noKernel,
  };
  const panel = trouble ? null : refreshPanel(status, picks);
  showControls(status, trouble, picks);
  if (!trouble) await Promise.all([refreshTimeline(status), panel]);
}

async function poll() {
  const started = performance.now();
  try {
    /** @type {Status} */
    const next = await ask('status');
    const isNewRun = status !== null && status.to > 0 && status.run !== next.run;
    [status, trouble] = [next, ''];
    await offerProbes(next);
    if (isNewRun) change({ shown: '', range: '', tid: [], span: '' }, false);
  } catch (error) {
    trouble =
      error instanceof Refused
        ? 'Another run is at this address: open the URL that it printed'
        : 'Disconnected; trying again';
    if (!status) openPanel('empty', trouble);
  }
  await refresh().catch(reportError);
  if (isOffline) return;
  // On a large machine, answers take longer, and the page asks less often so as not to load it.
  const pause = Math.min(Math.max(LIVE_PAUSE, (performance.now() - started) / 2), LONGEST_PAUSE);
  await new Promise((resume) =>
    setTimeout(resume, status?.isLive && !trouble ? pause : RETRY_PAUSE),
  );
  // A tab in the background gets no frames.
  requestAnimationFrame(poll);
}

onChange(() => {
  showTheme();
  hideTooltip();
  void refresh();
  redrawTimeline();
  layOutSoon();
});
addEventListener('resize', () => void refresh());
showTheme();
listenToKeys();
void poll();
