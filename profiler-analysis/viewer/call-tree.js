/** A tree as rows that open and close: the call tree, and the callers of a function. */

import { byId, make, refill, swatch } from './dom.js';
import { number } from './format.js';
import { amount, colourOf, isMatch, showNode } from './nodes.js';
import { isOffline } from './source.js';
import { change, state } from './state.js';
import { percentCell, stepBy } from './table.js';

/** @typedef {import('./nodes.js').TreeNode} TreeNode */

const MAX_ROWS = 2000;
/** A node starts open if it has this share of the tree. */
const OPEN_SHARE = 0.1;
const MAX_REMEMBERED = 1000;
const INDENT = 12;
const panel = byId('tree');

/** @type {import('./nodes.js').Tree | null} */
let tree = null;
/** What the user opened or closed, by id. @type {Map<string, boolean>} */
const choices = new Map();
/** @type {TreeNode[]} */
let shown = [];
/** The nodes that have a match below them. @type {Set<TreeNode>} */
let aboveMatches = new Set();
let selected = ' ';

/** The nodes whose children are wanted however small they are. */
export function openIds() {
  return [...choices]
    .filter(([, isOpen]) => isOpen)
    .map(([id]) => id)
    .filter(Boolean)
    .slice(-MAX_REMEMBERED);
}

/** @param {TreeNode} node */
function isOpen(node) {
  const isLarge = node.total >= OPEN_SHARE * (tree?.root.total ?? 0);
  return (
    !node.parent || (choices.get(node.id) ?? (state.search ? aboveMatches.has(node) : isLarge))
  );
}

/** What is in children that rprof has not sent. @param {TreeNode} node */
function unsent(node) {
  return node.children.reduce((rest, child) => rest - child.total, node.total - node.own);
}

/** @param {TreeNode} node */
function canOpen(node) {
  return node.children.length > 0 || unsent(node) > 0;
}

/**
 * @param {TreeNode} node
 * @param {boolean} open
 */
function setOpen(node, open) {
  choices.set(node.id, open);
  for (let above = node.parent; above && open; above = above.parent) choices.set(above.id, true);
  if (tree) showCallTree(tree);
  change({}, false);
}

/** @param {import('./nodes.js').Tree} next */
export function showCallTree(next) {
  tree = next;
  aboveMatches = new Set();
  for (const match of [...next.byId.values()].filter(isMatch)) {
    for (let node = match.parent; node && !aboveMatches.has(node); node = node.parent)
      aboveMatches.add(node);
  }
  const hasCalls = next.answer.nodes.some((node) => node[7]);
  const headings = [
    'Total',
    '',
    ...(next.isReversed ? [] : ['Self', '']),
    ...(hasCalls ? ['Calls'] : []),
  ];
  const rows = [];
  shown = [];
  /** @type {[node: TreeNode, isRest: boolean][]} */
  const waiting = [[next.root, false]];
  for (let entry; rows.length < MAX_ROWS && (entry = waiting.pop());) {
    const [node, isRest] = entry;
    if (isRest) rows.push(restRow(next, node, headings.length));
    else if (node.parent) rows.push(nodeRow(next, node, hasCalls));
    if (isRest || !isOpen(node)) continue;
    if (unsent(node) > 0) waiting.push([node, true]);
    for (const child of node.children.toSorted((a, b) => a.total - b.total))
      waiting.push([child, false]);
  }
  if (waiting.length > 0)
    rows.push(
      make(
        'tr',
        {},
        make('td', { className: 'more', colSpan: 9 }, 'Close some nodes to see the rest'),
      ),
    );
  const head = make('tr', {}, ...headings.map((text) => make('th', {}, text)));
  head.append(
    make('th', { className: 'name' }, 'Function'),
    make('th', { className: 'text' }, 'Module'),
  );
  refill(panel, [
    make('table', { role: 'treegrid' }, make('thead', {}, head), make('tbody', {}, ...rows)),
  ]);
  showNode(next, next.byId.get(selected));
}

/**
 * @param {import('./nodes.js').Tree} tree
 * @param {TreeNode} node
 * @param {boolean} hasCalls
 */
function nodeRow(tree, node, hasCalls) {
  shown.push(node);
  const cells = (tree.isReversed ? [node.total] : [node.total, node.own]).flatMap((value) => [
    percentCell((100 * value) / tree.answer.whole),
    make('td', {}, value ? amount(tree, value) : ''),
  ]);
  if (hasCalls) cells.push(make('td', {}, node.calls ? number(node.calls[0]) : ''));
  const twist = make(
    'span',
    { className: 'twist' },
    canOpen(node) ? (isOpen(node) ? '▾' : '▸') : '',
  );
  const text = make('span', { className: isMatch(node) ? 'match' : '' }, node.abbreviation);
  const name = make(
    'td',
    { className: 'name', title: node.name },
    twist,
    swatch(colourOf(node)),
    text,
  );
  indent(name, node.depth);
  const row = make('tr', {
    ariaLevel: String(node.depth),
    ariaSelected: String(node.id === selected),
  });
  row.ariaExpanded = canOpen(node) ? String(isOpen(node)) : null;
  row.onclick = (event) => {
    selected = node.id;
    if (event.target === twist || event.detail === 2) setOpen(node, !isOpen(node));
    else showCallTree(tree);
  };
  row.append(...cells, name, make('td', { className: 'path' }, node.module ?? ''));
  return row;
}

/**
 * @param {import('./nodes.js').Tree} tree
 * @param {TreeNode} node
 * @param {number} columns
 */
function restRow(tree, node, columns) {
  const canAsk = !isOffline && node.parent && !choices.get(node.id);
  const name = make(
    'td',
    { className: 'more', colSpan: 2 },
    canAsk ? 'Show the smaller calls' : 'Smaller calls',
  );
  indent(name, node.depth + 2.3);
  const numbers = [
    percentCell((100 * unsent(node)) / tree.answer.whole),
    make('td', {}, amount(tree, unsent(node))),
  ];
  const blanks = Array.from({ length: columns - 2 }, () => make('td'));
  return make('tr', { onclick: () => setOpen(node, true) }, ...numbers, ...blanks, name);
}

/**
 * Deep levels are indented less, so that their names stay on the screen.
 * @param {HTMLElement} cell
 * @param {number} depth
 */
function indent(cell, depth) {
  cell.style.paddingLeft = `${INDENT * Math.min(depth - 1, 24) + 3 * Math.min(Math.max(0, depth - 25), 100)}px`;
}

panel.onkeydown = (event) => {
  const node = shown.find(({ id }) => id === selected);
  const step = stepBy(event, node ? shown.indexOf(node) : -1, shown.length);
  if (step !== null) selected = shown[step]?.id ?? ' ';
  else if (!node || event.altKey) return;
  else if (event.key === 'Enter') setOpen(node, !isOpen(node));
  else if (event.key === 'ArrowRight') setOpen(node, true);
  else if (event.key === 'ArrowLeft' && isOpen(node) && canOpen(node)) setOpen(node, false);
  else if (event.key === 'ArrowLeft') selected = node.parent?.id || selected;
  else return;
  event.preventDefault();
  if (tree) showCallTree(tree);
  panel.querySelector('[aria-selected="true"]')?.scrollIntoView({ block: 'nearest' });
};
