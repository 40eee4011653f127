/**
 * The part of a tree that rprof sent, linked up for drawing, and the footer that describes a node.
 */

import { showDetail } from './actions.js';
import { fill, scatter } from './canvas.js';
import { make, swatch } from './dom.js';
import { amount, counted, duration, percent } from './format.js';
import { state } from './state.js';

/**
 * @typedef {object} TreeAnswer
 * @property {import('./api.js').Basis} basis
 * @property {string} unit Of the values: `count`, `nanoseconds`, `bytes` or `millionths`.
 * @property {number} whole The selection's value.
 * @property {number} total The tree's, which is less in a tree of callers.
 * @property {number | null} matched
 * @property {number | null} matchCount
 * @property {boolean} isCut There was no room for all the nodes that could be read.
 * @property {{whole: number, factor: number} | null} baseline
 * @property {[name: string, kind: string, module: string | null, short: string | null,
 *   unique: string | null, abbreviation: string | null][]} labels
 * @property {[id: string, parent: number, label: number, total: number, own: number,
 *   samples: number, blocked: number, calls: [number, number] | null,
 *   before?: [total: number, own: number]][]} nodes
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
 * @property {[total: number, own: number] | null} before In the baseline.
 * @property {number} depth
 * @property {TreeNode | null} parent
 * @property {TreeNode[]} children
 */

/**
 * @typedef {{answer: TreeAnswer, root: TreeNode, byId: Map<string, TreeNode>, isReversed: boolean,
 *   by: string, largestChange: number}} Tree
 */

/**
 * Hue and saturation, and the word in the legend.
 * @type {Record<string, [number, number, string]>}
 */
const KINDS = {
  native: [30, 90, 'Native'],
  inlined: [50, 80, 'Inlined'],
  kernel: [170, 45, 'Kernel'],
  jit: [100, 55, 'Script or JIT'],
  mark: [268, 70, 'Mark'],
  blocked: [214, 70, 'Mostly blocked'],
  cut: [355, 90, 'Cut stack'],
};

const CODE_KINDS = new Set(['native', 'inlined', 'kernel', 'jit']);

/**
 * @param {TreeAnswer} answer
 * @param {boolean} isReversed
 * @param {string} by What its nodes stand for.
 * @returns {Tree}
 */
export function link(answer, isReversed, by) {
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
    before: answer.baseline && [answer.baseline.whole, 0],
    depth: 0,
    children: [],
  };
  /** @type {TreeNode[]} */
  const nodes = [];
  let largestChange = 1;
  const index = new Map([[root.id, root]]);
  for (const [
    id,
    above,
    label,
    total,
    own,
    samples,
    blocked,
    calls,
    before = null,
  ] of answer.nodes) {
    if (before) largestChange = Math.max(largestChange, Math.abs(own - before[1]));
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
      before,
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
    by,
    largestChange,
  };
}

/** @typedef {Pick<TreeNode, 'name' | 'unique' | 'kind' | 'module' | 'total' | 'blocked'>} Frame */

/** @param {Frame} node */
function paletteKind(node) {
  return CODE_KINDS.has(node.kind) && node.blocked > node.total / 2 ? 'blocked' : node.kind;
}

/**
 * @param {Frame} node
 * @param {boolean} isSliver Those share a shade, which a canvas draws much faster.
 */
export function colourOfKind(node, isSliver = false) {
  const kind = paletteKind(node);
  const [hue, saturation] = KINDS[kind] ?? [220, 12];
  const tint = kind === 'native' ? Math.round(20 * scatter(node.module ?? '')) - 12 : 0;
  return fill(hue + tint, saturation, isSliver ? 0.5 : Math.round(8 * scatter(node.name)) / 8);
}

/** Red for growth and blue for shrinking. @param {number} change From -1 to 1. */
function colourOfChange(change) {
  const strength = Math.round(8 * Math.sqrt(Math.abs(change))) / 8;
  return fill(change > 0 ? 2 : 214, 150 * strength, 2.5 * strength - 0.8);
}

/**
 * In a comparison a frame goes by the change in its own amount, as in the graphs of `rprof diff`.
 * @param {Tree} tree
 * @param {TreeNode} node
 * @param {boolean} isSliver
 */
export function colourOf(tree, node, isSliver = false) {
  return node.before
    ? colourOfChange((node.own - node.before[1]) / tree.largestChange)
    : colourOfKind(node, isSliver);
}

/** @param {{name: string, kind: string}} node */
export function isMatch({ name, kind }) {
  return (
    state.search !== '' &&
    kind !== 'root' &&
    name.toLowerCase().includes(state.search.toLowerCase())
  );
}

/**
 * The outermost among the nodes at hand, the widest first.
 * @param {Tree} tree
 * @param {boolean} hasInner Also those below a match of another name.
 */
export function matchesIn(tree, hasInner = true) {
  const found = [];
  for (let waiting = [tree.root], node; (node = waiting.pop());) {
    const matches = isMatch(node);
    let above = matches ? node.parent : null;
    while (above && above.name !== node.name) above = above.parent;
    if (matches && !above) found.push(node);
    if (!matches || hasInner) waiting.push(...node.children);
  }
  return found.sort((a, b) => b.total - a.total || a.depth - b.depth || a.id.localeCompare(b.id));
}

/**
 * @param {Tree} tree
 * @param {number} now
 * @param {number} before
 */
export function growth({ answer }, now, before) {
  return now === before
    ? ''
    : `${now > before ? '+' : '−'}${amount(Math.abs(now - before), answer.unit)}`;
}

/**
 * @param {Tree} tree
 * @param {TreeNode} node
 */
export function facts(tree, node) {
  const share = (/** @type {number} */ value, /** @type {number | undefined} */ before) => {
    const change = before === undefined ? '' : `, ${growth(tree, value, before) || 'unchanged'}`;
    return `${amount(value, tree.answer.unit)} (${percent(value, tree.answer.whole)})${change}`;
  };
  return [
    `Total ${share(node.total, node.before?.[0])}`,
    node.parent && !tree.isReversed ? `Self ${share(node.own, node.before?.[1])}` : '',
    node.blocked ? `Blocked ${duration(node.blocked)}` : '',
    node.samples && node.samples !== node.total ? counted(node.samples, 'sample') : '',
    node.calls ? `${counted(node.calls[0], 'call')}, ${duration(node.calls[1])} by the clock` : '',
    node.kind === 'inlined' ? `Inlined, in ${node.module}` : (node.module ?? ''),
  ].filter(Boolean);
}

/**
 * @param {Frame} node
 * @param {string} by
 * @param {string[]} facts
 * @returns {import('./actions.js').Subject}
 */
export function subjectOf({ name, unique, kind }, by, facts) {
  const mark = kind === 'mark' ? name.replace('[mark] ', '') : undefined;
  return { name, code: CODE_KINDS.has(kind) ? unique : undefined, by, mark, facts };
}

/** @param {Iterable<Frame>} nodes */
export function legend(nodes) {
  const used = new Set([...nodes].map(paletteKind));
  return Object.entries(KINDS)
    .filter(([kind]) => used.has(kind))
    .map(([, [hue, saturation, word]]) =>
      make('span', {}, swatch(fill(hue, saturation, 0.5)), word),
    );
}

/**
 * With no node, the footer is the legend.
 * @param {Tree} tree
 * @param {TreeNode | undefined} node
 */
export function showNode(tree, node) {
  if (node?.parent) return showDetail(subjectOf(node, tree.by, facts(tree, node)));
  const { baseline, unit, whole } = tree.answer;
  if (!baseline) return showDetail(null, legend(tree.byId.values()));
  const scaled = Math.abs(baseline.factor - 1) > 0.005 ? ' in as long a time' : '';
  showDetail(null, [
    make('span', {}, swatch(colourOfChange(1)), 'More in itself'),
    make('span', {}, swatch(colourOfChange(-1)), 'Less, or a callee has gone'),
    `${amount(whole, unit)}, beside the baseline’s ${amount(baseline.whole, unit)}${scaled}`,
  ]);
}
