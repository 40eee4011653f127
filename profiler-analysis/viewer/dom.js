/** Builds elements. Text only ever goes in as text nodes, so no name can become markup. */

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Partial<HTMLElementTagNameMap[K]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
export function find(selector, type) {
  const element = document.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`the page has no ${selector}`);
  return element;
}

/** @param {string} id */
export function byId(id) {
  return find(`#${id}`, HTMLElement);
}

/** @type {Map<HTMLElement, Node[]> | null} */
let heldBack = null;
/** What waits for the user to let go of the text that they selected. @type {Map<HTMLElement, Node[]>} */
const underSelection = new Map();
addEventListener('pointerdown', () => (heldBack ??= new Map()), true);
for (const type of ['pointerup', 'pointercancel', 'click', 'contextmenu']) {
  addEventListener(type, () => setTimeout(release), true);
}

document.addEventListener('selectionchange', () => {
  if (!getSelection()?.isCollapsed) return;
  for (const [parent, children] of underSelection) refill(parent, children);
});

function release() {
  const held = heldBack ?? [];
  heldBack = null;
  for (const [parent, children] of held) refill(parent, children);
}

/**
 * Replaces an element's children without costing the user a click that is under way, the focus,
 * or text that they have selected.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 */
export function refill(parent, children) {
  if (heldBack) return void heldBack.set(parent, children);
  const selection = getSelection();
  if (selection && !selection.isCollapsed && parent.contains(selection.anchorNode))
    return void underSelection.set(parent, children);
  underSelection.delete(parent);
  const buttons = () => [...parent.querySelectorAll('button')];
  const focused = buttons().find((button) => button === document.activeElement);
  parent.replaceChildren(...children);
  if (focused)
    buttons()
      .find((button) => button.name === focused.name)
      ?.focus({ preventScroll: true });
}

/** Waits for the rows that a click is holding back. @param {HTMLElement} panel */
export function scrollToSelected(panel) {
  const scroll = () =>
    panel.querySelector('[aria-selected="true"]')?.scrollIntoView({ block: 'nearest' });
  if (heldBack) setTimeout(scroll);
  else scroll();
}

/** @param {string} colour */
export function swatch(colour) {
  const element = make('span', { className: 'swatch' });
  element.style.background = colour;
  return element;
}

/**
 * Puts `next` in the order of `earlier`, with what is new at the end. Rows that moved under the
 * pointer could not be clicked.
 * @template T
 * @param {T[]} next
 * @param {T[]} earlier
 * @param {(item: T) => unknown} key
 */
export function inOrderOf(next, earlier, key) {
  const places = new Map(earlier.map((item, at) => [key(item), at]));
  const place = (/** @type {T} */ item) => places.get(key(item)) ?? earlier.length;
  return next.toSorted((a, b) => place(a) - place(b));
}
