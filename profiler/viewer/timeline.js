/** The timeline's rows and their labels. */

import { byId, make, refill } from './dom.js';
import { counted, duration, number } from './format.js';
import { isOffline } from './source.js';
import { change, state, toggled } from './state.js';

/**
 * @typedef {{from: number, to: number, name: string, kind: string, count: number,
 *   busy: number, repair: string | null, tags: string | null}} Bar
 * @typedef {{track: number, name: string, pid: number, tid: number, cpuMs: number, cpu: number[],
 *   wait: number[], sleep: number[], lanes: Bar[][]}} Thread
 * @typedef {{name: string, cpuMs: number, cpu: number[], startsUnfolded: boolean,
 *   threadCount: number, threads: Thread[]}} Process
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
 * @property {{group: string, name: string, values: (number | null)[]}[]} counters
 * @property {number} moreCounters
 * @property {Process[]} processes
 * @property {number} moreProcesses
 * @property {[LinkEnd, LinkEnd][] | null} links
 */

/**
 * @typedef {object} Row
 * @property {'total' | 'counter' | 'process' | 'thread' | 'note'} kind
 * @property {string} name
 * @property {string} figure
 * @property {number} top
 * @property {number} height
 * @property {boolean} isPicked
 * @property {(number | null)[]} values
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
  for (const { group, name, values } of answer.counters) {
    add({
      kind: 'counter',
      name: `${name} (${group})`,
      figure: `up to ${number(extremes(values).most)}`,
      values,
      height: 28,
    });
  }
  if (answer.moreCounters > 0)
    add({ kind: 'note', name: `and ${counted(answer.moreCounters, 'more counter')}` });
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
        name: `${thread.name} (${thread.tid})`,
        figure: duration(thread.cpuMs * 1e6),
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

/** @param {Row} row */
function label(row) {
  const { kind, name, process, thread } = row;
  const element = make('div', {
    className: `label ${kind === 'total' ? 'counter' : kind}${row.isPicked ? ' picked' : ''}`,
  });
  element.style.height = `${row.height}px`;
  if (process) {
    const onclick = () => change({ toggled: toggled(state.toggled, process.name) }, false);
    const [ariaLabel, ariaExpanded] = [`Threads of ${name}`, String(isUnfolded(process))];
    element.append(
      make(
        'button',
        { className: 'fold', name: ariaLabel, ariaLabel, ariaExpanded, onclick },
        isUnfolded(process) ? '▾' : '▸',
      ),
    );
  }
  const common = {
    className: `name clipped${kind === 'note' ? ' faint' : ''}`,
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
