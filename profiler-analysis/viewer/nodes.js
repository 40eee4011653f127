/**
 * The part of a tree that rprof sent, linked up for drawing, and the footer that describes a node.
 */

import { fill, scatter } from './canvas.js';
import { byId, make, refill, swatch } from './dom.js';
import { counted, duration, number, percent, quantity } from './format.js';
import { isOffline } from './source.js';
import { change, state } from './state.js';

/**
 * @typedef {object} TreeAnswer
 * @property {import('./source.js').Basis} basis
 * @property {string} unit Of the values: `count`, `nanoseconds`, `bytes` or `millionths`.
 * @property {number} whole The selection's value.
 * @property {number} total The tree's, which is less in a tree of callers.
 * @property {number | null} matched
 * @property {[name: string, kind: string, module: string | null, short: string | null,
 *   unique: string | null, abbreviation: string | null][]} labels
 * @property {[id: string, parent: number, label: number, total: number, own: number,
 *   samples: number, blocked: number, calls: [number, number] | null][]} nodes
 */

/**
 * @typedef {object} TreeNode
 * @property {string} id
 * @property {string} name
 * @property {string | null} short Without parameters and most of its scope.
 * @property {string} unique It stands for no other function, in any process.
 * @property {string} abbreviation Fits in a row.
 * @property {string} kind
 * @property {string | null} module
 * @property {number} total
 * @property {number} own
 * @property {number} samples
 * @property {number} blocked
 * @property {[count: number, nanos: number] | null} calls
 * @property {number} depth
 * @property {TreeNode | null} parent
 * @property {TreeNode[]} children
 */

/**
 * @typedef {{answer: TreeAnswer, root: TreeNode, byId: Map<string, TreeNode>, isReversed: boolean}}
 *   Tree
 */

/**
 * Hue and saturation, and the word in the legend.
 * @type {Record<string, [number, number, string]>}
 */
const KINDS = {
  native: [30, 90, 'Native'],
  inlined: [50, 80, 'Inlined'],
  kernel: [170, 45, 'Kernel'],
  jit: [100, 55, 'Generated'],
  mark: [268, 70, 'Mark'],
  blocked: [214, 70, 'Mostly blocked'],
  cut: [355, 90, 'Cut stack'],
};

const CODE_KINDS = new Set(['native', 'inlined', 'kernel', 'jit']);

/**
 * @param {TreeAnswer} answer
 * @param {boolean} isReversed
 * @returns {Tree}
 */
export function link(answer, isReversed) {
  const blank = {
    short: null,
    module: null,
    own: 0,
    samples: 0,
    blocked: 0,
    calls: null,
    parent: null,
  };
  /** @type {TreeNode} */
  const root = {
    ...blank,
    id: '',
    name: 'all',
    unique: 'all',
    abbreviation: 'all',
    kind: 'root',
    total: answer.total,
    depth: 0,
    children: [],
  };
  /** @type {TreeNode[]} */
  const nodes = [];
  const index = new Map([[root.id, root]]);
  for (const [id, above, label, total, own, samples, blocked, calls] of answer.nodes) {
    const [name, kind, module, short, unique, abbreviation] = answer.labels[label] ?? [
      '',
      '',
      null,
      null,
    ];
    const parent = nodes[above] ?? root;
    const depth = parent.depth + 1;
    const node = {
      id,
      name,
      short,
      unique: unique ?? name,
      abbreviation: abbreviation ?? name,
      kind,
      module,
      total,
      own,
      samples,
      blocked,
      calls,
      depth,
      parent,
      children: [],
    };
    parent.children.push(node);
    nodes.push(node);
    index.set(id, node);
  }
  return {
    answer,
    root,
    isReversed,
    byId: index,
  };
}

/** @param {TreeNode} node */
function paletteKind(node) {
  return isCode(node) && node.blocked > node.total / 2 ? 'blocked' : node.kind;
}

/** @param {TreeNode} node */
function isCode(node) {
  return CODE_KINDS.has(node.kind);
}

/**
 * @param {TreeNode} node
 * @param {boolean} isSliver Those share a shade, which a canvas draws much faster.
 */
export function colourOf(node, isSliver = false) {
  const kind = paletteKind(node);
  const [hue, saturation] = KINDS[kind] ?? [220, 12];
  const tint = kind === 'native' ? Math.round(20 * scatter(node.module ?? '')) - 12 : 0;
  return fill(hue + tint, saturation, isSliver ? 0.5 : Math.round(8 * scatter(node.name)) / 8);
}

/** @param {TreeNode} node */
export function isMatch(node) {
  return (
    state.search !== '' &&
    node.parent !== null &&
    node.name.toLowerCase().includes(state.search.toLowerCase())
  );
}

/**
 * A file cannot ask for a search, so it adds up the matches that it shows.
 * @param {Tree} tree
 */
export function shownMatches(tree) {
  let sum = 0;
  for (let waiting = [tree.root], node; (node = waiting.pop());) {
    if (isMatch(node)) sum += node.total;
    else waiting.push(...node.children);
  }
  return sum;
}

/**
 * @param {Tree} tree
 * @param {number} value
 */
export function amount({ answer }, value) {
  if (answer.unit === 'nanoseconds') return duration(value);
  if (answer.unit === 'bytes') return quantity(value, 'B');
  return number(answer.unit === 'millionths' ? value / 1e6 : value);
}

/**
 * @param {Tree} tree
 * @param {TreeNode} node
 */
export function facts(tree, node) {
  const share = (/** @type {number} */ value) =>
    `${amount(tree, value)} (${percent(value, tree.answer.whole)})`;
  return [
    `Total ${share(node.total)}`,
    node.parent && !tree.isReversed ? `Self ${share(node.own)}` : '',
    node.blocked ? `Blocked ${duration(node.blocked)}` : '',
    node.samples && node.samples !== node.total ? counted(node.samples, 'sample') : '',
    node.calls ? `${counted(node.calls[0], 'call')}, ${duration(node.calls[1])} by the clock` : '',
    node.kind === 'inlined' ? `Inlined, in ${node.module}` : (node.module ?? ''),
  ].filter(Boolean);
}

let inspected = '';

/** @param {'callers' | 'lines'} view */
export function inspect(view) {
  if (inspected) change({ view, function: inspected, sort: '', search: '' });
}

/**
 * Fills the footer.
 * @param {{name: string, unique?: string, isCode: boolean, facts: string[]} | null} chosen
 * @param {(Node | string)[]} otherwise
 */
export function showDetail(chosen, otherwise = []) {
  inspected = chosen?.isCode ? (chosen.unique ?? chosen.name) : '';
  if (!chosen)
    return refill(
      byId('detail'),
      otherwise.map((part) => make('span', { className: 'faint' }, part)),
    );
  const button = (/** @type {string} */ name, /** @type {() => void} */ onclick) =>
    make('button', { name, onclick }, name);
  const mark = /^\[mark\] (.*)$/s.exec(chosen.name)?.[1];
  const actions = chosen.isCode ? [button('Callers', () => inspect('callers'))] : [];
  if (chosen.isCode && state.by === 'function')
    actions.push(button('Lines', () => inspect('lines')));
  if (mark !== undefined && !isOffline) {
    const only = (/** @type {string} */ slowest) => () =>
      change({ view: 'flame', mark, slowest, tag: [], span: '', zoom: '' });
    actions.push(button('Only inside it', only('')), button('Only its slowest 1%', only('1')));
  }
  refill(byId('detail'), [
    make('strong', { className: 'clipped', title: chosen.name }, chosen.name),
    make('span', { className: 'faint' }, chosen.facts.join(' · ')),
    make('span', { className: 'spacer' }),
    ...actions,
  ]);
}

/**
 * With no node, the footer is the legend.
 * @param {Tree} tree
 * @param {TreeNode | undefined} node
 */
export function showNode(tree, node) {
  if (node?.parent)
    return showDetail({
      name: node.name,
      unique: node.unique,
      isCode: isCode(node),
      facts: facts(tree, node),
    });
  const used = new Set([...tree.byId.values()].map(paletteKind));
  const entries = Object.entries(KINDS).filter(([kind]) => used.has(kind));
  showDetail(
    null,
    entries.map(([, [hue, saturation, word]]) =>
      make('span', {}, swatch(fill(hue, saturation, 0.5)), word),
    ),
  );
}
