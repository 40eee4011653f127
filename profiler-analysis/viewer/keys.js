/** The keys that work anywhere on the page. The dialog in index.html lists them. */

import { inspect, openMenuOfChosen } from './actions.js';
import { toggleInverted, togglePause, toggleTheme } from './controls.js';
import { byId } from './dom.js';
import { closeInspector } from './inspector.js';
import { isOffline } from './offline.js';
import { stepToMatch } from './search.js';
import { NO_MARK } from './selection.js';
import { change, state } from './state.js';
import { move, showAll, zoomIn } from './timeline-view.js';

function stepBack() {
  if (state.search) change({ search: '' });
  else if (state.zoom && state.view === 'flame') change({ zoom: '' });
  else if (state.transform.length > 0) change({ transform: state.transform.slice(0, -1) });
  else if (state.range) change({ range: '' });
  else change({ process: [], tid: [], ...NO_MARK, gpuIdle: '' });
  if (closeInspector() || state.place) change({ place: '' }, false);
}

function openPanel() {
  const panel = document.querySelector('.panel:not([hidden])');
  return panel instanceof HTMLElement ? panel : null;
}

/** @type {Record<string, () => void>} */
const ACTIONS = {
  '/': () => byId('search').focus(),
  '?': () => byId('show-help').click(),
  ' ': togglePause,
  '+': zoomIn,
  '=': zoomIn,
  w: zoomIn,
  '-': () => move(2, 0),
  s: () => move(2, 0),
  a: () => move(1, -0.25),
  d: () => move(1, 0.25),
  0: showAll,
  i: toggleInverted,
  t: toggleTheme,
  c: () => inspect('callers'),
  l: () => inspect(isOffline ? 'lines' : 'source'),
  m: openMenuOfChosen,
  g: () => byId('go-to').focus(),
  escape: stepBack,
};

/** The control that the pointer last pressed. Space there is meant for the page. @type {Element | null} */
let pressed = null;

/** @param {KeyboardEvent} event @returns {boolean} Whether the key belongs to the control that has the focus. */
function isForControl({ key, target }) {
  if (!(target instanceof HTMLElement)) return false;
  if (target instanceof HTMLInputElement && target.type !== 'checkbox') return true;
  if (target instanceof HTMLSelectElement && key.length > 1 && key !== 'Escape') return true;
  return key === ' ' && target.matches('button, input, select') && pressed === null;
}

export function listenToKeys() {
  addEventListener(
    'pointerdown',
    ({ target }) => (pressed = target instanceof Element ? target : null),
    true,
  );
  // Firefox and Chromium press a button as Space is let go, whatever became of its keydown.
  addEventListener(
    'keyup',
    (event) =>
      event.key === ' ' &&
      !isForControl(event) &&
      !document.querySelector('dialog[open]') &&
      byId('menu').hidden &&
      event.preventDefault(),
  );
  addEventListener('keydown', (event) => {
    const { key, target } = event;
    if (key === 'Tab') pressed = null;
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
    if (document.querySelector('dialog[open]')) return;
    const panel = openPanel();
    if (target === byId('search') && key === 'Enter') return stepToMatch(event.shiftKey ? -1 : 1);
    if (key === 'Escape' && isForControl(event)) {
      if (target instanceof HTMLElement) target.blur();
      panel?.focus();
      if (target !== byId('search')) return;
    } else if (isForControl(event)) return;
    const tab = byId('tabs').children[Number(key) - 1];
    const action = ACTIONS[key.toLowerCase()];
    if (tab instanceof HTMLElement) tab.click();
    else if (key.toLowerCase() === 'n') stepToMatch(event.shiftKey ? -1 : 1);
    else if (action) action();
    else if (key.startsWith('Arrow') && panel && !document.activeElement?.closest('.panel')) {
      panel.focus();
      panel.onkeydown?.(event);
    } else return;
    event.preventDefault();
  });
}
