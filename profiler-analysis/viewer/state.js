/** What the user is looking at. All of it is in the URL's fragment, and nowhere else. */

const DEFAULTS = {
  view: 'flame',
  /** Empty for the one that shows everything in the profile. */
  weight: '',
  by: 'function',
  inverted: '',
  threads: '',
  search: '',
  /** The id of the flame graph's top node. */
  zoom: '',
  /** The function or group that is chosen, and what it is: a value of `by`. */
  function: '',
  of: 'function',
  /** Each as `ACTION:GROUP:NAME`, in the order in which they were chosen. */
  transform: /** @type {string[]} */ ([]),
  foldRecursion: '',
  /** Whether the Source panel has instructions. */
  asm: '',
  /** The thread of the stack chart. Empty for the busiest. */
  thread: '',
  /** The range that trees are compared with. `off` is none, even with a baseline file. */
  baseline: '',
  /** The ids of the tree's nodes that were opened or closed by hand. */
  open: /** @type {string[]} */ ([]),
  closed: /** @type {string[]} */ ([]),
  sort: '',
  ascending: '',
  mark: '',
  slowest: '',
  /** The lengths that the calls of `mark` must have, as `FROM_TO` in nanoseconds. */
  lengths: '',
  /** Each as `KEY=VALUE`: those that the calls of `mark` must have. */
  tag: /** @type {string[]} */ ([]),
  /** The id of one span or frame, and the words for it. */
  span: '',
  spanName: '',
  gpuIdle: '',
  noKernel: '',
  /** Which frames. Empty for what rprof was started with. */
  show: '',
  /** Whether idle threads are shown, or hidden, unlike how rprof was started. */
  idle: '',
  /** Whether the timeline shows all counters. */
  counters: '',
  /** Milliseconds to follow while nothing is `shown`, or `all`. */
  last: '30000',
  /** The timeline's extent and the range picked in it, each as `FROM_TO` in milliseconds. */
  shown: '',
  range: '',
  /** What stands out in the timeline, as `FROM_TO_TID`. */
  place: '',
  /** The run that times and ids belong to. */
  run: '',
  /** `1` for times by the clock, and `0` for times from the start. Empty for what suits the run. */
  clock: '',
  theme: '',
  process: /** @type {string[]} */ ([]),
  tid: /** @type {string[]} */ ([]),
  /** The processes that were folded or unfolded by hand. */
  folded: /** @type {string[]} */ ([]),
  unfolded: /** @type {string[]} */ ([]),
  /** The rows that stay at the top of the timeline, each as `KIND:NAME`. */
  pinned: /** @type {string[]} */ ([]),
  trackSearch: '',
};

/** What means nothing in another run. */
const OF_ONE_RUN = { shown: '', range: '', baseline: '', place: '', span: '', thread: '', tid: [] };

/** @typedef {typeof DEFAULTS} State */
/** @typedef {{from: number, to: number}} Range */

let run = '';
/** @type {Readonly<State>} */
export let state = read();
/** @type {(() => void)[]} */
const listeners = [];
let pendingWrite = 0;

/** @returns {State} */
function read() {
  const given = new URLSearchParams(location.hash.slice(1));
  const entries = Object.entries(DEFAULTS).map(([key, usual]) => [
    key,
    Array.isArray(usual) ? given.getAll(key) : (given.get(key) ?? usual),
  ]);
  return Object.fromEntries(entries);
}

/** @param {Record<string, string | string[]>} values Empty ones are left out. */
export function encode(values) {
  const pairs = Object.entries(values).flatMap(([key, value]) =>
    (Array.isArray(value) ? value : [value].filter(Boolean)).map((one) => [key, one]),
  );
  return new URLSearchParams(pairs).toString();
}

function url() {
  const usual = new Map(Object.entries(DEFAULTS));
  return `#${encode(Object.fromEntries(Object.entries(state).filter(([key, value]) => value !== usual.get(key))))}`;
}

/**
 * @param {Partial<State>} changes
 * @param {boolean} isStep Whether Back undoes it. Browsers limit how often the others are written.
 */
export function change(changes, isStep = true) {
  if (pendingWrite && isStep) history.replaceState(null, '', url());
  clearTimeout(pendingWrite);
  pendingWrite = 0;
  const before = url();
  state = { ...state, ...changes };
  const isOfRun = Object.entries(state).some(([key, it]) => key in OF_ONE_RUN && it.length > 0);
  state = { ...state, run: isOfRun ? run : '' };
  // They ask rprof, which can work while the browser writes its history.
  listeners.forEach((listener) => listener());
  if (!isStep) pendingWrite = setTimeout(() => history.replaceState(null, '', url()), 150);
  else if (url() !== before) history.pushState(null, '', url());
}

/** @param {() => void} listener */
export function onChange(listener) {
  listeners.push(listener);
}

/**
 * Forgets the times and ids of any other run, now and after Back.
 * @param {string} current
 */
export function enterRun(current) {
  // The last digits of its start tell a run from another, and keep URLs short.
  run = current.slice(-7);
  if (state.run && state.run !== run) change(OF_ONE_RUN, false);
}

addEventListener('popstate', () => {
  clearTimeout(pendingWrite);
  pendingWrite = 0;
  const earlier = read();
  state = {
    ...earlier,
    ...(run && earlier.run && earlier.run !== run && OF_ONE_RUN),
    theme: state.theme,
  };
  change({}, false);
});

/**
 * @param {string} text
 * @returns {Range | null}
 */
export function parseRange(text) {
  const [from = NaN, to = NaN] = text.split('_').map(Number);
  return from < to && Number.isFinite(to - from) ? { from, to } : null;
}

/** @param {Range} range */
export function rangeText({ from, to }) {
  const digits = Math.min(6, Math.max(0, 4 - Math.floor(Math.log10(Math.max(to - from, 1e-6)))));
  return [from, to].map((time) => Number(time.toFixed(digits))).join('_');
}

/**
 * @param {string[]} list
 * @param {string} item
 */
export function toggled(list, item) {
  return list.includes(item) ? list.filter((other) => other !== item) : [...list, item];
}
