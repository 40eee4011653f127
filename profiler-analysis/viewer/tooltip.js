import { byId, make } from './dom.js';

const tooltip = byId('tooltip');
const MAX_CHARS = 600;
const GAP = 14;

/**
 * @param {{clientX: number, clientY: number}} pointer
 * @param {string[]} lines The first is the title. With none, it hides.
 */
export function showTooltip({ clientX, clientY }, lines) {
  tooltip.hidden = lines.length === 0 || !byId('menu').hidden;
  const cut = (/** @type {string} */ line) =>
    line.length > MAX_CHARS ? `${line.slice(0, MAX_CHARS)}…` : line;
  tooltip.replaceChildren(...lines.filter(Boolean).map((line) => make('div', {}, cut(line))));
  // It opens towards the middle. To measure it would be to lay out the page once more.
  const [x, y] = [sides(clientX, innerWidth), sides(clientY, innerHeight)];
  Object.assign(tooltip.style, { left: x[0], right: x[1], top: y[0], bottom: y[1] });
}

/**
 * @param {number} at
 * @param {number} length
 */
function sides(at, length) {
  return at < 0.6 * length ? [`${at + GAP}px`, ''] : ['', `${length - at + GAP}px`];
}

export function hideTooltip() {
  tooltip.hidden = true;
}
