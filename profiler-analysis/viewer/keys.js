/** The keys that work anywhere on the page. The dialog in index.html lists them. */

import { toggleInverted, togglePause, toggleTheme } from './controls.js';
import { byId } from './dom.js';
import { inspect } from './nodes.js';
import { change, state } from './state.js';
import { move, showAll, zoomIn } from './timeline-input.js';

function stepBack() {
  if (state.search) change({ search: '' });
  else if (state.zoom && state.view === 'flame') change({ zoom: '' });
  else if (state.range) change({ range: '' });
  else change({ process: [], tid: [], mark: '', slowest: '', tag: [], span: '', gpuIdle: '' });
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
  l: () => inspect('lines'),
  escape: stepBack,
};

export function listenToKeys() {
  addEventListener('keydown', (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
    if (document.querySelector('dialog[open]') || target instanceof HTMLSelectElement) return;
    if (target === byId('search')) {
      if (key === 'Enter' || key === 'Escape') openPanel()?.focus();
      if (key !== 'Escape') return;
    }
    if (key === ' ' && (target instanceof HTMLButtonElement || target instanceof HTMLInputElement))
      return;
    const tab = byId('tabs').children[Number(key) - 1];
    const action = ACTIONS[key.toLowerCase()];
    const panel = openPanel();
    if (tab instanceof HTMLElement) tab.click();
    else if (action) action();
    else if (key.startsWith('Arrow') && panel && !panel.contains(document.activeElement)) {
      panel.focus();
      panel.onkeydown?.(event);
    } else return;
    event.preventDefault();
  });
}
