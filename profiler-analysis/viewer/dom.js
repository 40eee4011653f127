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
addEventListener('pointerdown', () => (heldBack ??= new Map()), true);
for (const type of ['pointerup', 'pointercancel', 'click', 'contextmenu']) {
  addEventListener(type, () => setTimeout(release), true);
}

function release() {
  const held = heldBack ?? [];
  heldBack = null;
  for (const [parent, children] of held) refill(parent, children);
}

/**
 * Replaces an element's children without costing the user a click that is under way, or the focus.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 */
export function refill(parent, children) {
  if (heldBack) return void heldBack.set(parent, children);
  const buttons = () => [...parent.querySelectorAll('button')];
  const focused = buttons().find((button) => button === document.activeElement);
  parent.replaceChildren(...children);
  if (focused)
    buttons()
      .find((button) => button.name === focused.name)
      ?.focus({ preventScroll: true });
}

/** @param {string} colour */
export function swatch(colour) {
  const element = make('span', { className: 'swatch' });
  element.style.background = colour;
  return element;
}
