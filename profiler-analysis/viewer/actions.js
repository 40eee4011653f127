/** What can be done with a frame or a row. The footer has buttons for it, and the menu all of it. */

import { byId, make, refill } from './dom.js';
import { isOffline } from './offline.js';
import { FUNCTION_VIEWS, NO_MARK } from './selection.js';
import { change, state } from './state.js';
import { hideTooltip } from './tooltip.js';

/** @typedef {[name: string, carryOut: () => unknown]} Action */
/**
 * @typedef {object} Subject
 * @property {string} name
 * @property {string} [code] What stands for it and nothing else, if it is a function or a group.
 * @property {string} [by] Which of those it is.
 * @property {string} [mark]
 * @property {string[]} [facts]
 * @property {Action[]} [actions] Those of its own.
 */

const menu = byId('menu');
/** What the footer describes. @type {Subject | null} */
let chosen = null;
/** @type {Element | null} */
let focusedBefore = null;

/** @param {Subject | null} subject */
function asFunction(subject) {
  return subject?.code ? { function: subject.code, of: subject.by ?? 'function' } : {};
}

/** A view of one function goes on showing that, whichever of its rows is selected. @param {Subject} subject */
export function select(subject) {
  if (subject.code && !FUNCTION_VIEWS.includes(state.view)) change(asFunction(subject), false);
}

/**
 * @param {string} view
 * @param {Subject | null} subject
 */
export function openView(view, subject = chosen) {
  const search = FUNCTION_VIEWS.includes(view) && subject?.code ? '' : state.search;
  change({ view, sort: '', ascending: '', search, ...asFunction(subject) });
}

/** @param {string} view */
export function inspect(view) {
  if (chosen?.code) openView(view);
}

/** @param {Subject} subject @returns {Action[]} */
function leads(subject) {
  const { code, by = 'function', mark, actions = [] } = subject;
  const only = (/** @type {string} */ slowest) => () =>
    change({ view: 'flame', ...NO_MARK, mark, slowest, zoom: '', search: '' });
  const hasSource = by === 'function' && !isOffline;
  /** @type {[unknown, ...Action][]} */
  const all = [
    [code, 'Callers', () => openView('callers', subject)],
    [code && hasSource && state.view !== 'source', 'Source', () => openView('source', subject)],
    [
      code && !hasSource && !(isOffline && by !== 'function'),
      'Lines',
      () => openView('lines', subject),
    ],
    [mark !== undefined && !isOffline, 'Only inside it', only('')],
    [mark !== undefined && !isOffline, 'Only its slowest 1%', only('1')],
  ];
  return [...actions, ...all.flatMap(([applies, ...action]) => (applies ? [action] : []))];
}

/** @param {Subject} subject @returns {Action[]} */
function transforms({ code, by = 'function' }) {
  if (!code || isOffline) return [];
  const add = (/** @type {string} */ action) => () => {
    const transform = [...new Set([...state.transform, `${action}:${by}:${code}`])];
    change({ transform, zoom: '', ...(action === 'focus' && { inverted: '' }) });
  };
  const folding = () => change({ foldRecursion: state.foldRecursion ? '' : '1', zoom: '' });
  return [
    [`Focus on this ${by}`, add('focus')],
    ['Hide it', add('hide')],
    ['Drop its samples', add('drop')],
    [state.foldRecursion ? 'Unfold recursion' : 'Fold all recursion', folding],
  ];
}

/**
 * Fills the footer.
 * @param {Subject | null} subject
 * @param {(Node | string)[]} otherwise
 */
export function showDetail(subject, otherwise = []) {
  chosen = subject;
  const faint = (/** @type {Node | string} */ part) =>
    make('span', { className: 'faint clipped' }, part);
  if (!subject) return refill(byId('detail'), otherwise.map(faint));
  refill(byId('detail'), [
    make('strong', { className: 'clipped', title: subject.name }, subject.name),
    faint(subject.facts?.join(' · ') ?? ''),
    make('span', { className: 'spacer' }),
    ...leads(subject).map(([name, onclick]) => make('button', { name, onclick }, name)),
    make(
      'button',
      { name: 'More', title: 'M, or a right click', onclick: openMenuOfChosen },
      'More…',
    ),
  ]);
}

export function openMenuOfChosen() {
  if (chosen) place(chosen, innerWidth, byId('detail').getBoundingClientRect().top);
}

/**
 * @param {MouseEvent} event
 * @param {Subject} subject
 */
export function openMenu(event, subject) {
  event.preventDefault();
  place(subject, event.clientX, event.clientY);
}

/**
 * @param {Subject} subject
 * @param {number} x
 * @param {number} y
 */
function place(subject, x, y) {
  // A page that came over plain HTTP from another machine has no clipboard.
  const copy = () =>
    navigator.clipboard?.writeText(subject.name) ?? prompt('Copy this:', subject.name);
  /** @type {Action[]} */
  const actions = [...transforms(subject), ...leads(subject), ['Copy name', copy]];
  const item = (/** @type {Action} */ [name, carryOut]) =>
    make('button', { role: 'menuitem', onclick: () => (closeMenu(), carryOut()) }, name);
  const items = actions.map(item);
  menu.replaceChildren(make('strong', { className: 'clipped' }, subject.name), ...items);
  focusedBefore = document.activeElement;
  menu.hidden = false;
  hideTooltip();
  menu.style.left = `${Math.max(0, Math.min(x, innerWidth - menu.offsetWidth - 4))}px`;
  menu.style.top = `${Math.max(0, y + menu.offsetHeight > innerHeight - 30 ? y - menu.offsetHeight : y)}px`;
  items[0]?.focus();
}

function closeMenu() {
  if (menu.hidden) return;
  menu.hidden = true;
  if (focusedBefore instanceof HTMLElement) focusedBefore.focus({ preventScroll: true });
}

menu.onkeydown = (event) => {
  const items = [...menu.querySelectorAll('button')];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const at = items.findIndex((it) => it === document.activeElement);
  if (step) items.at((at + step) % items.length)?.focus();
  else if (['Escape', 'Tab'].includes(event.key)) closeMenu();
  else return event.stopPropagation();
  event.preventDefault();
};
addEventListener(
  'pointerdown',
  ({ target }) => target instanceof Node && !menu.contains(target) && closeMenu(),
  true,
);
