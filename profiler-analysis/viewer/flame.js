/** The flame graph, with its root at the top. */

import { openMenu, select } from './actions.js';
import { colour, fill, prepare, writeInside } from './canvas.js';
import { byId, find } from './dom.js';
import { colourOf, facts, isMatch, matchesIn, showNode, subjectOf } from './nodes.js';
import { nextMatch } from './search.js';
import { change, state } from './state.js';
import { hideTooltip, showTooltip } from './tooltip.js';

/** @typedef {import('./nodes.js').TreeNode} TreeNode */
/** @typedef {{node: TreeNode, left: number, width: number, isAbove: boolean}} Box */

const ROW = 18;
const NARROWEST_LABEL = 24;
const PATIENCE = 80;
/** A narrower match is zoomed in on. */
const NARROWEST_MATCH = 30;
const panel = byId('flame');
const extent = find('#flame div', HTMLDivElement);
const canvas = find('#flame canvas', HTMLCanvasElement);

/** @type {import('./nodes.js').Tree | null} */
let tree = null;
/** By depth, from the left. @type {Box[][]} */
let rows = [];
/** @type {string | null} */
let selected = null;
/** @type {PointerEvent | null} */
let pointer = null;
let pendingLayout = 0;
/** The zoom and the search that have been scrolled to. */
let [scrolledZoom, scrolledSearch] = ['', ''];
/** A node that is to be scrolled to once it is laid out. @type {string | null} */
let wanted = null;

/** @param {import('./nodes.js').Tree} next */
export function showFlame(next) {
  tree = next;
  layOut();
  if (scrolledSearch === state.search) return;
  scrolledSearch = state.search;
  const first = matchesIn(next).find(boxOf);
  if (first) scrollTo(first);
}

/**
 * Selects the next or the previous match.
 * @param {number} step
 * @returns {[index: number, count: number]}
 */
export function stepThroughFlame(step) {
  const matches = tree ? matchesIn(tree) : [];
  const last = matches.findIndex(({ id }) => id === selected);
  const index = nextMatch(last, step, matches.length);
  const match = matches[index];
  if (!match || !tree) return [0, 0];
  selected = wanted = match.id;
  if ((boxOf(match)?.width ?? 0) < NARROWEST_MATCH) {
    let top = match;
    while (top.parent && top.parent.total * NARROWEST_MATCH <= match.total * canvas.clientWidth)
      top = top.parent;
    scrolledZoom = top.id;
    change({ zoom: top.id }, false);
  }
  select(subjectOf(match, tree.by, []));
  layOut();
  return [index, matches.length];
}

/** Unless it can be seen, it goes near the top with a few of its callers. @param {TreeNode} node */
function scrollTo({ depth }) {
  const top = depth * ROW;
  if (top < panel.scrollTop || top + ROW > panel.scrollTop + panel.clientHeight)
    panel.scrollTop = top - 3 * ROW;
}

/** Shows a zoom from the nodes at hand, unless the finer ones arrive first. */
export function layOutSoon() {
  pendingLayout ||= setTimeout(layOut, PATIENCE);
}

function layOut() {
  clearTimeout(pendingLayout);
  pendingLayout = 0;
  if (!tree || panel.hidden) return;
  const top = tree.byId.get(state.zoom) ?? tree.root;
  const [width, height] = [canvas.clientWidth, panel.clientHeight];
  rows = Array.from({ length: top.depth }, () => []);
  for (let node = top.parent; node; node = node.parent)
    rows[node.depth] = [{ node, left: 0, width, isAbove: true }];
  // In the order of names, so that frames keep their places from one moment to the next.
  const byName = (/** @type {TreeNode} */ a, /** @type {TreeNode} */ b) =>
    a.name === b.name ? Number(a.id > b.id) - 0.5 : Number(a.name > b.name) - 0.5;
  for (let row = [{ node: top, left: 0, width, isAbove: false }]; row.length > 0;) {
    rows.push(row);
    const below = [];
    for (let { node, left } of row) {
      for (const child of node.children.length > 1
        ? node.children.toSorted(byName)
        : node.children) {
        const share = (width * child.total) / top.total;
        if (share >= 0.4) below.push({ node: child, left, width: share, isAbove: false });
        left += share;
      }
    }
    row = below;
  }
  extent.style.height = `${Math.max(rows.length * ROW, height)}px`;
  if (top.id === state.zoom && scrolledZoom !== state.zoom) {
    [scrolledZoom, selected] = [state.zoom, top.id];
    scrollTo(top);
  }
  const pending = tree.byId.get(wanted ?? ' ');
  if (pending && boxOf(pending)) {
    wanted = null;
    scrollTo(pending);
  }
  paint();
  showNode(tree, selectedBox()?.node);
}

function paint() {
  if (!tree) return;
  const context = prepare(canvas, panel.clientHeight);
  const [text, first] = [colour('text'), Math.floor(panel.scrollTop / ROW)];
  context.translate(0, -panel.scrollTop);
  let lastFill = '';
  for (const { node, left, width, isAbove } of rows
    .slice(first, first + panel.clientHeight / ROW + 2)
    .flat()) {
    const [top, matches] = [node.depth * ROW, isMatch(node)];
    context.globalAlpha = !matches && (isAbove || state.search) ? 0.45 : 1;
    const ownFill = matches ? fill(312, 95, 1) : colourOf(tree, node, width < 3);
    // A canvas parses a colour even if it has it already.
    if (ownFill !== lastFill) context.fillStyle = lastFill = ownFill;
    context.fillRect(left, top, width > 2 ? width - 1 : width, ROW - 1);
    if (width < NARROWEST_LABEL && node.id !== selected) continue;
    context.globalAlpha = Math.max(context.globalAlpha, 0.7);
    context.fillStyle = context.strokeStyle = lastFill = text;
    writeInside(context, labelFor(context, node, width), left, top + ROW / 2, width);
    if (node.id === selected) context.strokeRect(left + 0.5, top + 0.5, width - 2, ROW - 2);
  }
  hover();
}

/**
 * The end of a name says most, so what does not fit loses its scope first.
 * @param {CanvasRenderingContext2D} context
 * @param {Pick<TreeNode, 'name' | 'short'>} node
 * @param {number} width
 */
export function labelFor(context, { name, short }, width) {
  const fits = (/** @type {string} */ text) =>
    text.length * 3 < width && context.measureText(text).width <= width - 8;
  const shorter = short ?? name;
  return [name, shorter].find(fits) ?? shorter.replace(/^\w+::/, '');
}

/** @param {MouseEvent} event */
function boxAt(event) {
  const row = rows[Math.floor((event.offsetY + panel.scrollTop) / ROW)];
  return row?.find(({ left, width }) => event.offsetX >= left && event.offsetX < left + width);
}

/** @param {TreeNode | undefined} node */
function boxOf(node) {
  return rows[node?.depth ?? -1]?.find((box) => box.node === node);
}

function selectedBox() {
  return boxOf(tree?.byId.get(selected ?? ' '));
}

function hover() {
  if (!pointer || !tree) return;
  const node = boxAt(pointer)?.node;
  canvas.style.cursor = node ? 'pointer' : '';
  showTooltip(pointer, node ? [node.name, ...facts(tree, node)] : []);
}

canvas.onpointermove = (event) => {
  pointer = event;
  hover();
};
canvas.onpointerleave = () => {
  pointer = null;
  hideTooltip();
};
canvas.onclick = (event) => {
  const node = boxAt(event)?.node;
  selected = node?.id ?? null;
  change({ zoom: selected ?? state.zoom });
  if (node && tree) select(subjectOf(node, tree.by, []));
};
canvas.oncontextmenu = (event) => {
  const node = boxAt(event)?.node;
  if (!node?.parent || !tree) return;
  selected = node.id;
  layOut();
  openMenu(event, subjectOf(node, tree.by, []));
};
panel.onscroll = paint;
new ResizeObserver(layOut).observe(panel);

panel.onkeydown = (event) => {
  const box = selectedBox();
  if (event.key === 'Enter' && box) return change({ zoom: box.node.id });
  if (!event.key.startsWith('Arrow') || event.altKey) return;
  event.preventDefault();
  const next = box ? neighbour(box, event.key) : rows[0]?.[0];
  if (!next || !tree) return;
  selected = next.node.id;
  select(subjectOf(next.node, tree.by, []));
  const top = next.node.depth * ROW;
  panel.scrollTop = Math.min(top, Math.max(panel.scrollTop, top + ROW - panel.clientHeight));
  layOut();
};

/**
 * @param {Box} box
 * @param {string} key
 */
function neighbour(box, key) {
  const row = (/** @type {number} */ step) => rows[box.node.depth + step] ?? [];
  if (key === 'ArrowUp') return row(-1).find(({ node }) => node === box.node.parent);
  if (key === 'ArrowDown')
    return row(1)
      .filter(({ node }) => node.parent === box.node)
      .sort((a, b) => b.width - a.width)[0];
  return row(0)[row(0).indexOf(box) + (key === 'ArrowLeft' ? -1 : 1)];
}
