/** The bars above the graphs, which show the state and change it. */

import { byId, find, make, refill } from './dom.js';
import { moment } from './format.js';
import { address, isOffline } from './source.js';
import { change, parseRange, state, toggled } from './state.js';
import { frozen } from './timeline-input.js';

/** @typedef {import('./source.js').Status} Status */

const ALWAYS = {
  flame: 'Flame graph',
  tree: 'Call tree',
  flat: 'Functions',
  callers: 'Callers',
  lines: 'Lines',
  threads: 'Threads',
};
const WHEN_RECORDED = {
  waits: 'Waits',
  'wait-paths': 'Wait paths',
  marks: 'Marks',
  spans: 'Spans',
  frames: 'Frames',
  kernels: 'Kernels',
  probes: 'Probes',
  exceptions: 'Exceptions',
  throws: 'Throws',
  logs: 'Log',
  counters: 'Counters',
};

const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const select = (/** @type {string} */ id) => find(`#${id}`, HTMLSelectElement);
const input = (/** @type {string} */ id) => find(`#${id}`, HTMLInputElement);

/** @type {Status | null} */
let latest = null;
let drawn = '';

/** @param {Status} status */
export function viewsOf(status) {
  return [
    ...Object.entries(ALWAYS),
    ...Object.entries(WHEN_RECORDED).filter(([view]) => status.tables.includes(view)),
  ];
}

/** @param {Status} status */
export function weightOf({ weights, tableWeight, treeWeight }) {
  if (weights.some(({ name }) => name === state.weight)) return state.weight;
  return ['flat', 'lines'].includes(state.view) ? tableWeight : treeWeight;
}

/** @param {Status} status */
export function hidesIdle(status) {
  return status.hidesIdle !== (state.idle !== '');
}

/** @param {string} view */
function chooseView(view) {
  change({ view, sort: '', ascending: '' });
}

export function togglePause() {
  if (latest?.isLive) change(state.shown ? { shown: '', range: '' } : frozen());
}

export function toggleInverted() {
  change({ inverted: state.inverted ? '' : '1', zoom: '' });
}

export function toggleTheme() {
  change({ theme: document.documentElement.classList.contains('dark') ? 'light' : 'dark' }, false);
}

export function showTheme() {
  document.documentElement.classList.toggle(
    'dark',
    state.theme ? state.theme === 'dark' : prefersDark.matches,
  );
}

/** What narrows the panel, each with the change that undoes it. */
function narrowings() {
  const range = parseRange(state.range);
  const step = range ? (range.to - range.from) / 100 : 1;
  /** @type {[unknown, string, Partial<import('./state.js').State>][]} */
  const all = [
    [state.zoom && state.view === 'flame', 'Zoomed in', { zoom: '' }],
    [state.function && ['callers', 'lines'].includes(state.view), state.function, { function: '' }],
  ];
  if (isOffline) return all.filter(([applies]) => applies);
  if (range)
    all.push([true, `${moment(range.from, step)} to ${moment(range.to, step)}`, { range: '' }]);
  for (const name of state.process)
    all.push([true, name, { process: toggled(state.process, name) }]);
  for (const tid of state.tid) all.push([true, `Thread ${tid}`, { tid: toggled(state.tid, tid) }]);
  all.push([
    state.mark,
    `Inside ${state.slowest ? `the slowest ${state.slowest}% of ` : ''}${[state.mark, ...state.tag].join(' ')}`,
    { mark: '', slowest: '', tag: [] },
  ]);
  all.push([state.span, `Inside span ${state.span}`, { span: '' }]);
  return all.filter(([applies]) => applies);
}

/**
 * @param {Status} status
 * @param {string} trouble Why the server cannot be reached, if it cannot.
 * @param {import('./source.js').Parameters} picks
 */
export function showControls(status, trouble, picks) {
  latest = status;
  // Touching a list that is open would close it.
  const signature = JSON.stringify([{ ...status, from: 0, to: 0 }, trouble, state]);
  if (signature === drawn) return;
  drawn = signature;

  document.title = `${status.target} – rprof`;
  byId('target').textContent =
    status.target + (status.frequency ? `, at ${status.frequency} Hz` : '');
  const running = state.shown ? 'Paused' : 'Live';
  byId('connection').textContent =
    trouble || (status.isLive ? running : status.window ? 'Ended' : '');
  byId('connection').className = trouble ? 'broken' : status.isLive && !state.shown ? 'live' : '';
  byId('notices').replaceChildren(...status.notices.map((notice) => make('div', {}, notice)));
  byId('timeline').hidden = !status.hasTimes;
  byId('pause').hidden = select('last').hidden = !status.isLive;
  byId('pause').textContent = state.shown ? 'Follow' : 'Pause';
  select('last').value = state.last;

  const range = parseRange(state.range);
  const save = find('#save', HTMLAnchorElement);
  save.hidden = isOffline || trouble !== '';
  save.href = address('save', {
    ...picks,
    ...(range && { from: String(range.from), to: String(range.to) }),
  });
  save.textContent =
    range || Object.values(picks).some((pick) => pick.length > 0)
      ? 'Save selection'
      : 'Save .rprof';

  const tabs = viewsOf(status).map(([name, title]) =>
    make(
      'button',
      {
        name,
        role: 'tab',
        ariaSelected: String(name === state.view),
        onclick: () => chooseView(name),
      },
      title,
    ),
  );
  refill(byId('tabs'), tabs);
  const isTree = ['flame', 'tree'].includes(state.view);
  select('by').hidden = !isTree && !['flat', 'callers'].includes(state.view);
  select('weight').hidden = select('by').hidden && state.view !== 'lines';
  const weights = status.weights.map(({ name, title }) =>
    make('option', { value: name }, title.charAt(0).toUpperCase() + title.slice(1)),
  );
  select('weight').replaceChildren(...weights);
  select('weight').disabled = weights.length === 1;
  select('weight').title =
    status.hasOffCpu || !status.hasTimes ? '' : 'Record with --off-cpu for wall and off-CPU time';
  select('weight').value = weightOf(status);
  select('by').value = state.by;
  for (const id of /** @type {const} */ (['inverted', 'threads'])) {
    input(id).checked = state[id] !== '';
    input(id).parentElement?.toggleAttribute('hidden', !isTree || (isOffline && id === 'threads'));
  }
  input('noKernel').checked = state.noKernel !== '';
  input('noKernel').parentElement?.toggleAttribute(
    'hidden',
    isOffline || !!select('weight').hidden,
  );
  select('show').value = state.show || status.show;
  select('show').hidden = isOffline;
  input('idle').checked = !hidesIdle(status);
  input('idle').parentElement?.toggleAttribute('hidden', isOffline || !status.hasOffCpu);
  input('gpuIdle').checked = state.gpuIdle !== '';
  input('gpuIdle').parentElement?.toggleAttribute('hidden', isOffline || !status.hasGpu);
  if (input('search').value !== state.search) input('search').value = state.search;
  const chips = narrowings().map(([, name, undo]) =>
    make(
      'button',
      { name, title: `Remove: ${name}`, onclick: () => change(undo) },
      make('span', { className: 'clipped' }, name),
    ),
  );
  refill(byId('chips'), chips);
}

/** @param {import('./source.js').Basis | null} basis */
export function showBasis(basis) {
  byId('totals').textContent = [basis?.totals, basis?.times, basis?.matched]
    .filter(Boolean)
    .join('. ');
  const hidden = basis?.hidden ? `Hidden: ${basis.hidden}` : '';
  const how = isOffline ? 'export with --show all --idle' : 'choose All frames or Idle threads';
  byId('hidden').textContent = byId('hidden').title = hidden && `${hidden}. To see them, ${how}`;
  byId('context').classList.toggle('flawed', basis?.isFlawed ?? false);
  byId('troubles').textContent = basis?.troubles.join('; ') ?? '';
  byId('troubles').title = basis?.troubles.join('\n') ?? '';
}

select('last').onchange = () => change({ last: select('last').value, shown: '', range: '' });
select('weight').onchange = () => change({ weight: select('weight').value });
select('by').onchange = () => change({ by: select('by').value, zoom: '', function: '' });
select('show').onchange = () => change({ show: select('show').value, zoom: '' });
input('idle').onchange = () => change({ idle: state.idle ? '' : '1', zoom: '' });
input('inverted').onchange = toggleInverted;
input('threads').onchange = () => change({ threads: state.threads ? '' : '1', zoom: '' });
input('noKernel').onchange = () => change({ noKernel: state.noKernel ? '' : '1', zoom: '' });
input('gpuIdle').onchange = () => change({ gpuIdle: state.gpuIdle ? '' : '1' });
input('search').oninput = () => change({ search: input('search').value }, false);
byId('pause').onclick = togglePause;
byId('theme').onclick = toggleTheme;
byId('show-help').onclick = () => find('#help', HTMLDialogElement).showModal();
find('#help button', HTMLButtonElement).onclick = () => find('#help', HTMLDialogElement).close();
prefersDark.onchange = () => change({}, false);
