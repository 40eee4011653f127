import { byId, make } from './dom.js';

const tooltip = byId('tooltip');
const MAX_CHARS = 600;

/**
 * @param {{clientX: number, clientY: number}} pointer
 * @param {string[]} lines The first is the title. With none, it hides.
 */
export function showTooltip({ clientX, clientY }, lines) {
  tooltip.hidden = lines.length === 0;
  const cut = (/** @type {string} */ line) =>
    line.length > MAX_CHARS ? `${line.slice(0, MAX_CHARS)}…` : line;
  tooltip.replaceChildren(...lines.filter(Boolean).map((line) => make('div', {}, cut(line))));
  tooltip.style.left = '0';
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + 14, innerWidth - width - 4))}px`;
  tooltip.style.top = `${clientY + 16 + height > innerHeight ? clientY - height - 8 : clientY + 16}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}
