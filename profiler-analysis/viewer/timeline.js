/** The timeline's rows and their labels. */

import { byId, make, refill } from './dom.js';
import { counted, duration, number, quantity } from './format.js';
import { isOffline } from './source.js';
import { change, state, toggled } from './state.js';

/**
 * @typedef {{from: number, to: number, name: string, kind: string, count: number,
 *   busy: number, repair: string | null, tags: string | null}} Bar
 * @typedef {{track: number, name: string, pid: number, tid: number, isStream: boolean,
 *   cpuMs: number, cpu: number[], wait: number[], sleep: number[], lanes: Bar[][]}} Thread
 * @typedef {{name: string, cpuMs: number, cpu: number[], startsUnfolded: boolean,
 *   threadCount: number, threads: Thread[]}} Process
 * @typedef {{group: string, name: string, unit: string, isMinor: boolean,
 *   values: (number | null)[]}} Counter
 * @typedef {[track: number, lane: number, time: number]} LinkEnd
 */

/**
 * @typedef {object} TimelineAnswer Activity is a percentage of one CPU in each bucket.
 * @property {number} from
 * @property {number} to
 * @property {number} firstBucket
 * @property {number} bucket
 * @property {number[]} cpu
 * @property {number[]} losses
 * @property {Counter[]} counters
 * @property {number} moreCounters
 * @property {Process[]} processes
 * @property {number} moreProcesses
 * @property {[LinkEnd, LinkEnd][] | null} links
 */

/**
 * @typedef {object} Row
 * @property {'total' | 'counter' | 'counters' | 'process' | 'thread' | 'note'} kind
 * @property {string} name
 * @property {string} figure
 * @property {number} top
 * @property {number} height
 * @property {boolean} isPicked
 * @property {(number | null)[]} values
 * @property {string} [unit]
 * @property {Process} [process]
 * @property {Thread} [thread]
 */

export const GRAPH = 22;
export const LANE = 15;

/** @param {Process} process */
function isUnfolded(process) {
  return process.startsUnfolded !== state.toggled.includes(process.name);
}

/** @param {(number | null)[]} values */
export function extremes(values) {
  const numbers = values.filter((value) => value !== null);
  return { least: Math.min(0, ...numbers), most: Math.max(0, ...numbers) };
}

/**
 * @param {TimelineAnswer} answer
 * @returns {Row[]}
 */
export function rowsOf(answer) {
  /** @type {Row[]} */
  const rows = [];
  /** @param {Pick<Row, 'kind' | 'name'> & Partial<Row>} row */
  const add = (row) => {
    const last = rows.at(-1);
    rows.push({
      figure: '',
      values: [],
      isPicked: false,
      height: GRAPH,
      top: last ? last.top + last.height : 0,
      ...row,
    });
  };
  const peak = `up to ${(extremes(answer.cpu).most / 100).toFixed(1)}`;
  add({ kind: 'total', name: 'CPUs in use', figure: peak, values: answer.cpu, height: 34 });
  /** @param {Counter} counter */
  const addCounter = ({ group, name, unit, values }) => {
    const figure = `up to ${quantity(extremes(values).most, unit)}`;
    add({ kind: 'counter', name: `${name} (${group})`, figure, unit, values, height: 28 });
  };
  const minor = answer.counters.filter((counter) => counter.isMinor);
  answer.counters.filter((counter) => !counter.isMinor).forEach(addCounter);
  const folded = minor.length + answer.moreCounters;
  if (folded > 0) add({ kind: 'counters', name: counted(folded, 'more counter') });
  if (state.counters) minor.forEach(addCounter);
  if (state.counters && minor.length > 0 && answer.moreCounters > 0)
    add({ kind: 'note', name: `and ${number(answer.moreCounters)} in the table of counters` });
  for (const process of answer.processes) {
    const isPicked = state.process.includes(process.name);
    const name = process.name || '[unnamed]';
    add({
      kind: 'process',
      name,
      figure: duration(process.cpuMs * 1e6),
      values: process.cpu,
      isPicked,
      process,
    });
    if (!isUnfolded(process)) continue;
    for (const thread of process.threads) {
      add({
        kind: 'thread',
        name: thread.isStream ? thread.name : `${thread.name} (${thread.tid})`,
        figure: thread.isStream ? '' : duration(thread.cpuMs * 1e6),
        values: thread.cpu,
        height: GRAPH + LANE * thread.lanes.length,
        isPicked: isPicked || state.tid.includes(String(thread.tid)),
        thread,
      });
    }
    const more = process.threadCount - process.threads.length;
    if (more > 0 && process.threads.length > 0)
      add({ kind: 'note', name: `and ${counted(more, 'quieter thread')}` });
  }
  const more = answer.moreProcesses;
  if (more > 0)
    add({ kind: 'note', name: `and ${counted(more, 'quieter process', 'quieter processes')}` });
  if (!answer.links) add({ kind: 'note', name: 'Zoom in to see links' });
  return rows;
}

/**
 * @param {Row} row
 * @param {boolean} isAdded Whether the other picks stay.
 */
export function pick({ process, thread }, isAdded) {
  if (isOffline || !(process || thread)) return;
  const [key, item] = process
    ? /** @type {const} */ (['process', process.name])
    : /** @type {const} */ (['tid', String(thread?.tid)]);
  const isOnlyPick = state[key].includes(item) && state.process.length + state.tid.length === 1;
  change(
    isAdded || isOnlyPick
      ? { [key]: toggled(state[key], item) }
      : { process: [], tid: [], [key]: [item] },
  );
}

/**
 * @param {string} ariaLabel
 * @param {boolean} isOpen
 * @param {Partial<import('./state.js').State>} opposite
 */
function foldButton(ariaLabel, isOpen, opposite) {
  const [ariaExpanded, onclick] = [String(isOpen), () => change(opposite, false)];
  const properties = { className: 'fold', name: ariaLabel, ariaLabel, ariaExpanded, onclick };
  return make('button', properties, isOpen ? '▾' : '▸');
}

/** @param {Row} row */
function label(row) {
  const { kind, name, process, thread } = row;
  const element = make('div', {
    className: `label ${kind === 'total' ? 'counter' : kind}${row.isPicked ? ' picked' : ''}`,
  });
  element.style.height = `${row.height}px`;
  if (process) {
    const opposite = { toggled: toggled(state.toggled, process.name) };
    element.append(foldButton(`Threads of ${name}`, isUnfolded(process), opposite));
  } else if (kind === 'counters') {
    const isOpen = state.counters !== '';
    element.append(foldButton('All counters', isOpen, { counters: isOpen ? '' : '1' }));
  }
  const common = {
    className: `name clipped${['note', 'counters'].includes(kind) ? ' faint' : ''}`,
    title: thread ? `${name}, pid ${thread.pid}` : name,
  };
  const onclick = (/** @type {MouseEvent} */ event) =>
    pick(row, event.ctrlKey || event.metaKey || event.shiftKey);
  const canPick = (process || thread) && !isOffline;
  element.append(
    canPick
      ? make('button', { ...common, name, onclick, ariaPressed: String(row.isPicked) }, name)
      : make('span', common, name),
    make('span', { className: 'faint' }, row.figure),
  );
  return element;
}

/** @param {Row[]} rows */
export function showLabels(rows) {
  refill(byId('labels'), rows.map(label));
}
