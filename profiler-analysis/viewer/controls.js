/** The bars above the graphs, which show the state and change it. */

import { openView } from './actions.js';
import { byId, find, make, refill } from './dom.js';
import { showNotice, showNotices } from './notices.js';
import { isOffline } from './offline.js';
import { status, usesClock } from './run.js';
import { showSave } from './save.js';
import { baseline, breadcrumbs, hidesIdle, weightOf } from './selection.js';
import { change, state } from './state.js';
import { frozen } from './timeline-view.js';

/** @typedef {import('./api.js').Status} Status */

const ALWAYS = {
  flame: 'Flame graph',
  tree: 'Call tree',
  flat: 'Functions',
  callers: 'Callers',
  source: 'Source',
  lines: 'Lines',
  chart: 'Stack chart',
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

let drawn = '';

/** @param {Status} status */
export function viewsOf(status) {
  const isLacking = (/** @type {string} */ view) =>
    (isOffline && ['source', 'chart'].includes(view)) || (view === 'chart' && !status.hasTimes);
  return [
    ...Object.entries(ALWAYS).filter(([view]) => !isLacking(view)),
    ...Object.entries(WHEN_RECORDED).filter(([view]) => status.tables.includes(view)),
  ];
}

export function togglePause() {
  if (status?.isLive) change(state.shown ? { shown: '', range: '' } : frozen());
}

/** The range that is picked becomes the baseline, and the next one is compared with it. */
function compare() {
  if (state.range) change({ baseline: state.range, range: '', zoom: '' });
  else if (status?.baseline) change({ baseline: '' });
  else if (state.shown) change({ baseline: state.shown, zoom: '' });
  else
    showNotice(
      'To compare two ranges, drag over the first in the timeline or type it, press Compare, and pick the second. For two files: rprof view NEW --baseline OLD',
    );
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

/**
 * @param {Status} status
 * @param {string} trouble Why the server cannot be reached, if it cannot.
 * @param {boolean} isStalled It answers, and has no new samples.
 */
export function showControls(status, trouble, isStalled) {
  // Touching a list that is open would close it.
  const signature = JSON.stringify([{ ...status, from: 0, to: 0 }, trouble, isStalled, state]);
  if (signature === drawn) return;
  drawn = signature;

  document.title = `${status.target} – rprof`;
  byId('target').textContent =
    status.target + (status.frequency ? `, at ${status.frequency} Hz` : '');
  const running = state.shown
    ? 'Paused'
    : isStalled
      ? 'No new samples'
      : status.window
        ? 'Live'
        : 'Following the folder';
  byId('connection').textContent =
    trouble || (status.isLive ? running : status.window ? 'Ended' : '');
  byId('connection').className = trouble
    ? 'broken'
    : status.isLive && !state.shown && !isStalled
      ? 'live'
      : '';
  showNotices(status.notices);
  showSave(status, !trouble);
  byId('timeline').hidden = !status.hasTimes;
  byId('pause').hidden = !status.isLive;
  byId('pause').textContent = state.shown ? 'Follow' : 'Pause';
  select('last').hidden = !status.isLive || !status.window;
  select('last').value = state.last;
  byId('clock').hidden = !status.unixOrigin;
  byId('clock').ariaPressed = String(usesClock());
  byId('go-to').hidden = isOffline;
  for (const [id, value] of Object.entries({
    search: state.search,
    'track-search': state.trackSearch,
  })) {
    if (input(id).value !== value) input(id).value = value;
  }
  showViewControls(status);
  const chip = (/** @type {[string, Partial<import('./state.js').State>]} */ [name, undo]) =>
    make(
      'button',
      { name, title: `Remove: ${name}`, onclick: () => change(undo) },
      make('span', { className: 'clipped' }, name),
    );
  refill(byId('chips'), breadcrumbs(status).map(chip));
}

/** @param {Status} status */
function showViewControls(status) {
  const tab = (/** @type {[string, string]} */ [name, title]) =>
    make(
      'button',
      {
        name,
        role: 'tab',
        ariaSelected: String(name === state.view),
        onclick: () => openView(name),
      },
      title,
    );
  refill(byId('tabs'), viewsOf(status).map(tab));
  const isTree = ['flame', 'tree'].includes(state.view);
  const hasWeight = isTree || ['flat', 'callers', 'source', 'lines'].includes(state.view);
  const hasStacks =
    hasWeight || ['chart', 'waits', 'wait-paths', 'throws', 'spans'].includes(state.view);
  select('by').hidden = !isTree && state.view !== 'flat';
  select('by').value = state.by;
  select('weight').hidden = !hasWeight;
  const weights = status.weights.map(({ name, title }) =>
    make('option', { value: name }, title.charAt(0).toUpperCase() + title.slice(1)),
  );
  select('weight').replaceChildren(...weights);
  select('weight').disabled = weights.length === 1;
  select('weight').title =
    status.hasOffCpu || !status.hasTimes ? '' : 'Record with --off-cpu for wall and off-CPU time';
  select('weight').value = weightOf(status);
  select('show').value = state.show || status.show;
  select('show').hidden = isOffline || !hasStacks;
  byId('compare').hidden =
    isOffline ||
    !isTree ||
    !(status.hasTimes || status.baseline) ||
    (baseline(status) !== null && !state.range);
  /** Whether each is offered, and whether it is ticked. @type {Record<string, [boolean, unknown]>} */
  const boxes = {
    inverted: [isTree, state.inverted],
    threads: [isTree && !isOffline, state.threads],
    asm: [state.view === 'source', state.asm],
    noKernel: [hasStacks && !isOffline, state.noKernel],
    idle: [status.hasOffCpu && !isOffline, !hidesIdle(status)],
    gpuIdle: [status.hasGpu && !isOffline, state.gpuIdle],
  };
  for (const [id, [isOffered, isTicked]] of Object.entries(boxes)) {
    input(id).checked = Boolean(isTicked);
    input(id).parentElement?.toggleAttribute('hidden', !isOffered);
  }
}

/**
 * @param {import('./api.js').Basis | null} basis
 * @param {boolean} isCut Whether a tree had no room for all its nodes.
 */
export function showBasis(basis, isCut = false) {
  const totals = [basis?.totals, basis?.times, basis?.matched].filter(Boolean).join('. ');
  byId('totals').textContent = byId('totals').title = totals;
  const hidden = basis?.hidden ? `Hidden: ${basis.hidden}` : '';
  const how = isOffline
    ? 'export with --show all --idle'
    : `choose All frames${status?.hasOffCpu ? ' or Idle threads' : ''}`;
  byId('hidden').textContent = byId('hidden').title = hidden && `${hidden}. To see them, ${how}`;
  byId('context').classList.toggle('flawed', basis?.isFlawed ?? false);
  const troubles = [
    ...(basis?.troubles ?? []),
    ...(isCut ? ['The deepest frames are left out: zoom in for them'] : []),
  ];
  byId('troubles').textContent = troubles.join('; ');
  byId('troubles').title = troubles.join('\n');
}

select('last').onchange = () => change({ last: select('last').value, shown: '', range: '' });
select('weight').onchange = () => change({ weight: select('weight').value });
select('by').onchange = () => change({ by: select('by').value, zoom: '', function: '' });
select('show').onchange = () => change({ show: select('show').value, zoom: '' });
for (const id of /** @type {const} */ (['idle', 'inverted', 'threads', 'noKernel'])) {
  input(id).onchange = () => change({ [id]: state[id] ? '' : '1', zoom: '' });
}
input('gpuIdle').onchange = () => change({ gpuIdle: state.gpuIdle ? '' : '1' });
input('asm').onchange = () => change({ asm: state.asm ? '' : '1' });
input('track-search').oninput = () => change({ trackSearch: input('track-search').value }, false);
byId('clock').onclick = () => change({ clock: usesClock() ? '0' : '1' }, false);
byId('compare').onclick = compare;
byId('pause').onclick = togglePause;
byId('theme').onclick = toggleTheme;
byId('show-help').onclick = () => find('#help', HTMLDialogElement).showModal();
find('#help button', HTMLButtonElement).onclick = () => find('#help', HTMLDialogElement).close();
prefersDark.onchange = () => change({}, false);
