/** The answers that rprof wrote into this file, if it is one, and those that follow from them. */

/** @typedef {import('./nodes.js').TreeAnswer} TreeAnswer */
/** @typedef {import('./table.js').TableAnswer} TableAnswer */

const embedded = document.getElementById('answers')?.textContent;
/** @type {Record<string, any>} */
const answers = embedded ? JSON.parse(embedded) : {};

export const isOffline = Boolean(embedded);

/**
 * @param {string} name
 * @param {import('./api.js').Parameters} parameters
 * @returns {unknown} Nothing, if the file does not have it.
 */
export function storedAnswer(name, { weight, by, function: chosen }) {
  const stored = (/** @type {string} */ view, group = by) =>
    answers[[view, weight, group].filter(Boolean).join(' ')];
  if (typeof chosen !== 'string' || !chosen) return stored(name);
  if (name === 'lines') return linesOf(stored('function-lines', 'function'), chosen);
  return relatives(stored('tree'), stored('flat'), chosen, name === 'callers');
}

/**
 * @param {TableAnswer} all
 * @param {string} label
 */
function linesOf(all, label) {
  /** @type {<T>(list: T[]) => T[]} */
  const own = (list) => list.filter((_, at) => all.labels?.[at] === label);
  const abbreviations = Object.entries(all.abbreviations).map(([key, list]) => [key, own(list)]);
  const part = { rows: own(all.rows), labels: own(all.labels ?? []) };
  return (
    part.rows.length > 0 && { ...all, ...part, abbreviations: Object.fromEntries(abbreviations) }
  );
}

/**
 * A function's callers or callees, from the nodes of the flame graph. To store them for every
 * function would take a hundred times the room.
 * @param {TreeAnswer} tree
 * @param {TableAnswer} flat
 * @param {string} wanted
 * @param {boolean} isUpwards
 */
function relatives(tree, flat, wanted, isUpwards) {
  const labelOf = (/** @type {number} */ at) => tree.labels[tree.nodes[at]?.[2] ?? -1];
  const nameOf = (/** @type {number} */ at) => labelOf(at)?.[4] ?? labelOf(at)?.[0];
  const isCall = (/** @type {number} */ at) =>
    !['process', 'waker'].includes(labelOf(at)?.[1] ?? 'process');
  /** @type {TreeAnswer['nodes']} */
  const nodes = [];
  /** @type {Map<string, number>} */
  const places = new Map();
  /** Adds to the copy of node `at` under `parent`, and returns the place of that copy. */
  const add = (
    /** @type {number} */ parent,
    /** @type {number} */ at,
    /** @type {number} */ total,
    own = 0,
  ) => {
    const key = `${parent} ${nameOf(at)}`;
    const place = places.get(key) ?? nodes.length;
    places.set(key, place);
    const node = (nodes[place] ??= [
      `${isUpwards ? 'up' : 'down'}${place}`,
      parent,
      tree.nodes[at]?.[2] ?? 0,
      0,
      0,
      0,
      0,
      null,
    ]);
    [node[3], node[4]] = [node[3] + total, node[4] + own];
    return place;
  };
  /** By node: the innermost call of the function that it is or is in, and its copy among the callees. */
  const [calls, copies] = /** @type {[number[], number[]]} */ ([[], []]);
  /** By call: what is not in a call of the function inside it. @type {Map<number, number>} */
  const shares = new Map();
  tree.nodes.forEach(([, parent, , total, own], at) => {
    const [outer, isIt] = [calls[parent] ?? -1, isCall(at) && nameOf(at) === wanted];
    calls[at] = isIt ? at : outer;
    if (isIt) shares.set(at, total);
    if (isIt && outer >= 0) shares.set(outer, (shares.get(outer) ?? 0) - total);
    if (!isUpwards && (isIt || outer >= 0)) copies[at] = add(copies[parent] ?? -1, at, total, own);
  });
  for (const [call, share] of isUpwards ? shares : []) {
    for (let [at, place] = [call, -1]; at >= 0; at = tree.nodes[at]?.[1] ?? -1) {
      if (isCall(at)) place = add(place, at, share, isCall(tree.nodes[at]?.[1] ?? -1) ? 0 : share);
    }
  }
  const [root] = nodes;
  if (!root) return null;
  // The table has its whole total, also of the calls that are too small for the graph.
  const column = flat.columns.findIndex(({ key }) => key === 'total_percent');
  const whole =
    (Number(flat.rows[flat.labels?.indexOf(wanted) ?? -1]?.[column]) / 100) * tree.whole;
  if (whole > root[3] + tree.whole / 1e5) root[3] = whole;
  return { ...tree, total: root[3], nodes };
}
