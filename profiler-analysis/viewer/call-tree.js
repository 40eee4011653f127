/** A tree as rows that open and close: the call tree, and the callers and callees of a function. */

import { openMenu, openView, select } from './actions.js';
import { inOrderOf, make, refill, scrollToSelected, swatch } from './dom.js';
import { amount, number } from './format.js';
import { colourOf, growth, isMatch, matchesIn, showNode, subjectOf } from './nodes.js';
import { isOffline } from './offline.js';
import { nextMatch } from './search.js';
import { change, state } from './state.js';
import { percentCell, stepBy } from './table.js';

/** @typedef {import('./nodes.js').TreeNode} TreeNode */
/** @typedef {import('./nodes.js').Tree} Tree */

const MAX_ROWS = 2000;
/** A node starts open if it has this share of the tree. */
const OPEN_SHARE = 0.1;
/** Of the nodes that were opened by hand, and of those that were closed. The URL holds them. */
const MAX_REMEMBERED = 300;
const INDENT = 12;
/** Of the panel's width. A deep tree is indented less, so that its names stay whole. */
const MOST_INDENTED = 0.22;

/** The panel whose selection the footer describes. @type {TreePanel | null} */
let active = null;

/** What is in children that rprof has not sent. @param {TreeNode} node */
function unsent(node) {
  return node.children.reduce((rest, child) => rest - child.total, node.total - node.own);
}

/** @param {TreeNode} node */
function canOpen(node) {
  return node.children.length > 0 || unsent(node) > 0;
}

export class TreePanel {
  /** @type {Tree | null} */
  #tree = null;
  /** @type {TreeNode[]} */
  #shown = [];
  /** The nodes that have a match below them. @type {Set<TreeNode>} */
  #aboveMatches = new Set();
  #selected = ' ';

  /**
   * @param {HTMLElement} panel
   * @param {string} heading Of the column of names.
   * @param {string} prefix Keeps its nodes apart from another panel's in the URL.
   */
  constructor(panel, heading, prefix) {
    this.panel = panel;
    this.heading = heading;
    this.prefix = prefix;
    panel.onkeydown = (event) => this.#obey(event);
    new ResizeObserver(() => this.#draw()).observe(panel);
  }

  /** The nodes whose children are wanted however small they are. */
  openIds() {
    return state.open
      .filter((id) => id.startsWith(this.prefix))
      .map((id) => id.slice(this.prefix.length));
  }

  /**
   * @param {Tree} tree
   * @param {boolean} isRefresh
   */
  show(tree, isRefresh) {
    this.#tree = tree;
    this.#aboveMatches = new Set();
    for (const match of [...tree.byId.values()].filter(isMatch)) {
      for (let node = match.parent; node && !this.#aboveMatches.has(node); node = node.parent)
        this.#aboveMatches.add(node);
    }
    this.#draw(isRefresh);
  }

  /** For a change that needs nothing new from rprof. */
  redraw() {
    this.#draw();
  }

  /**
   * Selects the next or the previous match.
   * @param {number} step
   * @returns {[index: number, count: number]}
   */
  step(step) {
    const matches = this.#tree ? matchesIn(this.#tree) : [];
    const last = matches.findIndex(({ id }) => id === this.#selected);
    const index = nextMatch(last, step, matches.length);
    const match = matches[index];
    if (!match) return [0, 0];
    if (match.parent?.parent) this.#setOpen(match.parent, true);
    this.#select(match);
    return [index, matches.length];
  }

  /** @param {TreeNode} node */
  #startsOpen(node) {
    return node.total >= OPEN_SHARE * (this.#tree?.root.total ?? 0);
  }

  /** @param {TreeNode} node */
  #isOpen(node) {
    if (!node.parent || state.open.includes(this.prefix + node.id)) return true;
    if (state.closed.includes(this.prefix + node.id)) return false;
    return state.search ? this.#aboveMatches.has(node) : this.#startsOpen(node);
  }

  /**
   * @param {TreeNode} node
   * @param {boolean} isOpen
   */
  #setOpen(node, isOpen) {
    const ids = [this.prefix + node.id];
    for (let above = node.parent; isOpen && above?.parent; above = above.parent) {
      if (!this.#startsOpen(above) || !this.#isOpen(above)) ids.push(this.prefix + above.id);
    }
    const list = (/** @type {string[]} */ old, /** @type {boolean} */ isJoined) =>
      [...old.filter((id) => !ids.includes(id)), ...(isJoined ? ids : [])].slice(-MAX_REMEMBERED);
    change({ open: list(state.open, isOpen), closed: list(state.closed, !isOpen) }, false);
  }

  /** @param {TreeNode | undefined} node */
  #select(node) {
    if (!node?.parent || !this.#tree) return;
    [this.#selected, active] = [node.id, this];
    select(subjectOf(node, this.#tree.by, []));
    this.#draw();
    scrollToSelected(this.panel);
  }

  #draw(isRefresh = true) {
    const tree = this.#tree;
    if (!tree || this.panel.hidden) return;
    const hasCalls = tree.answer.nodes.some((node) => node[7]);
    const perCost = tree.answer.baseline ? ['', 'Change'] : [''];
    const headings = [
      'Total',
      ...perCost,
      ...(tree.isReversed ? [] : ['Self', ...perCost]),
      ...(hasCalls ? ['Calls'] : []),
    ];
    const earlier = isRefresh && this.panel.matches(':hover') ? this.#shown : [];
    /** @type {[node: TreeNode, isRest: boolean][]} */
    const waiting = [[tree.root, false]];
    /** @type {typeof waiting} */
    const listed = [];
    for (let entry; listed.length < MAX_ROWS && (entry = waiting.pop());) {
      const [node, isRest] = entry;
      if (isRest || node.parent) listed.push(entry);
      if (isRest || !this.#isOpen(node)) continue;
      if (unsent(node) > 0) waiting.push([node, true]);
      const children = node.children.toSorted((a, b) => b.total - a.total);
      const ordered = children.length > 1 ? inOrderOf(children, earlier, ({ id }) => id) : children;
      for (const child of ordered.reverse()) waiting.push([child, false]);
    }
    this.#shown = listed.filter(([, isRest]) => !isRest).map(([node]) => node);
    const deepest = Math.max(1, ...this.#shown.map(({ depth }) => depth));
    const indent = Math.min(INDENT, (MOST_INDENTED * this.panel.clientWidth) / deepest);
    const rows = listed.map(([node, isRest]) =>
      isRest
        ? this.#restRow(tree, node, headings.length, indent)
        : this.#nodeRow(tree, node, hasCalls, indent),
    );
    const more = make('td', { className: 'more', colSpan: 9 }, 'Close some nodes to see the rest');
    if (waiting.length > 0) rows.push(make('tr', {}, more));
    const head = make('tr', {}, ...headings.map((text) => make('th', {}, text)));
    head.append(
      make('th', { className: 'name' }, this.heading),
      make('th', { className: 'path' }, 'Module'),
    );
    refill(this.panel, [
      make('table', { role: 'treegrid' }, make('thead', {}, head), make('tbody', {}, ...rows)),
    ]);
    if (!active || active.panel.hidden || active === this)
      showNode(tree, tree.byId.get(this.#selected));
  }

  /**
   * @param {Tree} tree
   * @param {TreeNode} node
   * @param {boolean} hasCalls
   * @param {number} indent
   */
  #nodeRow(tree, node, hasCalls, indent) {
    const cells = (tree.isReversed ? [node.total] : [node.total, node.own]).flatMap((value, at) => [
      percentCell((100 * value) / tree.answer.whole),
      make('td', {}, value ? amount(value, tree.answer.unit) : ''),
      ...(node.before ? [make('td', {}, growth(tree, value, node.before[at] ?? 0))] : []),
    ]);
    if (hasCalls) cells.push(make('td', {}, node.calls ? number(node.calls[0]) : ''));
    const isOpen = this.#isOpen(node);
    const twist = make('span', { className: 'twist' }, canOpen(node) ? (isOpen ? '▾' : '▸') : '');
    const text = make('span', { className: isMatch(node) ? 'match' : '' }, node.abbreviation);
    const name = make(
      'td',
      { className: 'name', title: node.name },
      twist,
      swatch(colourOf(tree, node)),
      text,
    );
    name.style.paddingLeft = `${indent * (node.depth - 1)}px`;
    const isSelected =
      node.id === this.#selected && (active === this || Boolean(active?.panel.hidden));
    const row = make('tr', { ariaLevel: String(node.depth), ariaSelected: String(isSelected) });
    row.ariaExpanded = canOpen(node) ? String(isOpen) : null;
    const subject = () => subjectOf(node, tree.by, []);
    row.onclick = (event) => {
      const isDouble = event.detail === 2 && event.target !== twist;
      if (isDouble && state.view === 'callers' && subject().code)
        return openView('callers', subject());
      this.#select(node);
      if (event.target === twist || isDouble) this.#setOpen(node, !isOpen);
    };
    row.oncontextmenu = (event) => (this.#select(node), openMenu(event, subject()));
    row.append(
      ...cells,
      name,
      make('td', { className: 'path', title: node.module ?? '' }, node.module ?? ''),
    );
    return row;
  }

  /**
   * @param {Tree} tree
   * @param {TreeNode} node
   * @param {number} columns
   * @param {number} indent
   */
  #restRow(tree, node, columns, indent) {
    const canAsk = !isOffline && node.parent && !state.open.includes(this.prefix + node.id);
    const name = make(
      'td',
      { className: 'more', colSpan: 2 },
      canAsk ? 'Show the smaller calls' : 'Smaller calls',
    );
    name.style.paddingLeft = `${indent * node.depth + 16}px`;
    const share = percentCell((100 * unsent(node)) / tree.answer.whole);
    const blanks = Array.from({ length: columns - 2 }, () => make('td'));
    const onclick = () => canAsk && this.#setOpen(node, true);
    return make(
      'tr',
      { onclick },
      share,
      make('td', {}, amount(unsent(node), tree.answer.unit)),
      ...blanks,
      name,
    );
  }

  /** @param {KeyboardEvent} event */
  #obey(event) {
    const node = this.#shown.find(({ id }) => id === this.#selected);
    const step = stepBy(event, node ? this.#shown.indexOf(node) : -1, this.#shown.length);
    if (step !== null) this.#select(this.#shown[step]);
    else if (!node || event.altKey) return;
    else if (event.key === 'Enter') this.#setOpen(node, !this.#isOpen(node));
    else if (event.key === 'ArrowRight') this.#setOpen(node, true);
    else if (event.key !== 'ArrowLeft') return;
    else if (this.#isOpen(node) && canOpen(node)) this.#setOpen(node, false);
    else this.#select(node.parent ?? undefined);
    event.preventDefault();
  }
}
