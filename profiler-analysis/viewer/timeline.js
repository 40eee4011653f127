/** The timeline's rows and their labels. */

import { byId, make, refill } from './dom.js';
import { counted, duration, number, quantity } from './format.js';
import { isOffline } from './offline.js';
import { change, state, toggled } from './state.js';

/**
 * @typedef {{from: number, to: number, name: string, kind: string, count: number,
 *   busy: number, id?: number | null, thrown?: string | null, repair?: string | null,
 *   tags?: string | null}} Bar
 * @typedef {{track: number, name: string, pid: number, tid: number, isStream: boolean,
 *   cpuMs: number, cpu: number[], wait: number[], sleep: number[], runnable: number[],
 *   lanes: Bar[][]}} Thread
 * @typedef {{name: string, cpuMs: number, cpu: number[], startsUnfolded: boolean,
 *   threadCount: number, threads: Thread[]}} Process
 * @typedef {{group: string, name: string, unit: string, isMinor: boolean,
 *   values: (number | null)[], lows: (number | null)[]}} Counter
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
 * @property {[from: number, to: number][]} gaps When nothing was recorded.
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
 * @property {string} [key] What it is pinned by.
 * @property {(number | null)[]} [lows] A counter's least in each bucket.
 * @property {string} [unit]
 * @property {Process} [process]
 * @property {Thread} [thread]
 */

export const GRAPH = 22;
export const LANE = 15;
/** Of the processes that started unfolded. rprof sends no more rows than this. */
const MOST_UNFOLDED = 50;

/**
 * How each process was when it was first seen. rprof's choice changes as others come and go.
 * @type {Map<string, boolean>}
 */
const startedUnfolded = new Map();

/** @param {Process} process */
function isUnfolded({ name, startsUnfolded }) {
  if (!startedUnfolded.has(name)) startedUnfolded.set(name, startsUnfolded);
  return (
    state.unfolded.includes(name) ||
    (Boolean(startedUnfolded.get(name)) && !state.folded.includes(name))
  );
}

/** The thread of what stands out, or of nothing. */
export function placedTid() {
  return state.place.split('_')[2] ?? '';
}

/** The rows that rprof must send, whatever it would choose. @returns {import('./api.js').Parameters} */
export function wantedRows() {
  const pinned = (/** @type {string} */ kind) =>
    state.pinned.filter((key) => key.startsWith(kind)).map((key) => key.slice(kind.length));
  const started = [...startedUnfolded].filter(([name, was]) => was && !state.folded.includes(name));
  return {
    unfold: [...state.unfolded, ...started.map(([name]) => name).slice(-MOST_UNFOLDED)],
    counters: state.counters === '1' ? '1' : '',
    keepProcess: [...pinned('process:'), ...state.process],
    keepThread: [...pinned('thread:'), ...state.tid, placedTid()].filter(Boolean),
    keepCounter: pinned('counter:'),
    search: state.trackSearch,
  };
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
  /** @typedef {Pick<Row, 'kind' | 'name'> & Partial<Row>} Part */
  const isFound = (/** @type {string} */ name) =>
    name.toLowerCase().includes(state.trackSearch.toLowerCase());
  const isPinned = (/** @type {Part} */ { key = '' }) => state.pinned.includes(key);
  /** @type {[pinned: Part[], others: Part[]]} */
  const [pinned, others] = [[], []];
  /** @param {Part} row @param {boolean} isShown */
  const add = (row, isShown = true) => (isPinned(row) ? pinned : isShown ? others : []).push(row);
  /** @param {Counter} counter */
  const addCounter = ({ group, name: own, unit, values, lows, isMinor }) => {
    const [name, figure] = [`${own} (${group})`, `up to ${quantity(extremes(values).most, unit)}`];
    const isShown = state.trackSearch
      ? isFound(name)
      : state.counters !== 'none' && (!isMinor || state.counters !== '');
    add(
      { kind: 'counter', key: `counter:${name}`, name, figure, unit, values, lows, height: 28 },
      isShown,
    );
  };
  const minor = answer.counters.filter((counter) => counter.isMinor);
  answer.counters.filter((counter) => !counter.isMinor).forEach(addCounter);
  const folded = (state.counters === 'none' ? answer.counters : minor).length + answer.moreCounters;
  const name =
    folded > 0
      ? counted(folded, state.counters === 'none' ? 'counter' : 'more counter')
      : 'Counters';
  add({ kind: 'counters', name }, (folded > 0 || answer.counters.length > 1) && !state.trackSearch);
  minor.forEach(addCounter);
  const isCut =
    (state.counters === '1' || state.trackSearch !== '') &&
    minor.length > 0 &&
    answer.moreCounters > 0;
  add({ kind: 'note', name: `and ${number(answer.moreCounters)} in the table of counters` }, isCut);
  for (const process of answer.processes) {
    const [isPicked, name] = [state.process.includes(process.name), process.name || '[unnamed]'];
    const threads = process.threads.map((thread) => ({
      kind: /** @type {const} */ ('thread'),
      key: `thread:${thread.tid}`,
      name: thread.isStream ? thread.name : `${thread.name} (${thread.tid})`,
      figure: thread.isStream ? '' : duration(thread.cpuMs * 1e6),
      values: thread.cpu,
      height: GRAPH + LANE * thread.lanes.length,
      isPicked: isPicked || state.tid.includes(String(thread.tid)),
      thread,
    }));
    const showsAll = isFound(name) && isUnfolded(process);
    const isShown = (/** @type {typeof threads[0]} */ row) =>
      showsAll || (!isFound(name) && isFound(row.name)) || String(row.thread.tid) === placedTid();
    /** @type {Part} */
    const own = {
      kind: 'process',
      key: `process:${process.name}`,
      name,
      figure: duration(process.cpuMs * 1e6),
      values: process.cpu,
      isPicked,
      process,
    };
    add(own, isFound(name) || threads.some(isShown));
    // A pinned process takes its threads along.
    for (const row of threads)
      isPinned(own) && isShown(row) ? pinned.push(row) : add(row, isShown(row));
    const more = process.threadCount - threads.length;
    if (more > 0 && threads.length > 0 && showsAll)
      (isPinned(own) ? pinned : others).push({
        kind: 'note',
        name: `and ${counted(more, 'quieter thread')}`,
      });
  }
  add(
    {
      kind: 'note',
      name: `and ${counted(answer.moreProcesses, 'quieter process', 'quieter processes')}`,
    },
    answer.moreProcesses > 0,
  );
  add(
    { kind: 'note', name: 'No track or counter matches' },
    state.trackSearch !== '' && others.length === 0,
  );
  add({ kind: 'note', name: 'Zoom in to see links' }, !answer.links);
  const figure = `up to ${(extremes(answer.cpu).most / 100).toFixed(1)}`;
  /** @type {Part} */
  const total = { kind: 'total', name: 'CPUs in use', figure, values: answer.cpu, height: 34 };
  let top = 0;
  return [total, ...pinned, ...others].map((part) => {
    const row = { figure: '', values: [], isPicked: false, height: GRAPH, top, ...part };
    top += row.height;
    return row;
  });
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
    const [isOpen, others] = [
      isUnfolded(process),
      (/** @type {string[]} */ list) => list.filter((it) => it !== process.name),
    ];
    const [folded, unfolded] = [others(state.folded), others(state.unfolded)];
    (isOpen ? folded : unfolded).push(process.name);
    element.append(foldButton(`Threads of ${name}`, isOpen, { folded, unfolded }));
  } else if (kind === 'counters') {
    // From the programs' own to all of them, then to none, and round again.
    const counters = { '': name === 'Counters' ? 'none' : '1', 1: 'none' }[state.counters] ?? '';
    element.append(
      foldButton('All counters', state.counters === '1' || name === 'Counters', { counters }),
    );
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
  const { key } = row;
  if (key) {
    const ariaPressed = String(state.pinned.includes(key));
    const pin = () => change({ pinned: toggled(state.pinned, key) }, false);
    element.append(
      make('button', {
        className: 'pin',
        name: key,
        ariaLabel: `Pin ${name}`,
        title: 'Keep at the top',
        ariaPressed,
        onclick: pin,
      }),
    );
  }
  return element;
}

/** @param {Row[]} rows */
export function showLabels(rows) {
  refill(byId('labels'), rows.map(label));
}
