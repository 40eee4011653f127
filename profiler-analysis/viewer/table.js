/** The views of `rprof report`, as tables that can be sorted. */

import { byId, make, refill } from './dom.js';
import { counted, duration, number, percent, quantity } from './format.js';
import { inspect, showDetail } from './nodes.js';
import { isOffline } from './source.js';
import { change, state } from './state.js';

/** @typedef {string | number | null} Cell */
/** @typedef {{key: string, heading: string, style: string}} Column */
/**
 * @typedef {object} TableAnswer
 * @property {import('./source.js').Basis} basis
 * @property {Column[]} columns
 * @property {Cell[][]} rows
 * @property {number} more
 * @property {Record<string, string[]>} abbreviations By key, for each row, in columns of functions.
 * @property {string[] | null} labels For each row, what stands for its function and no other.
 */

const panel = byId('table');
/** @type {TableAnswer | null} */
let answer = null;
/** @type {Record<string, Cell>[]} */
let shown = [];
let selected = '';

/** @param {number} share A percentage. */
export function percentCell(share) {
  const cell = make('td', { className: 'percent' }, share ? percent(share, 100) : '');
  cell.style.setProperty('--share', `${share}%`);
  return cell;
}

/**
 * The row that a key moves to, or null if it is not such a key.
 * @param {KeyboardEvent} event
 * @param {number} index
 * @param {number} count
 */
export function stepBy({ key }, index, count) {
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 15, PageUp: -15, End: count, Home: -count }[
    key
  ];
  return step === undefined ? null : Math.max(0, Math.min(count - 1, index + step));
}

/**
 * @param {Cell | undefined} value
 * @param {string} style
 * @param {Cell | undefined} abbreviation
 */
function cell(value, style, abbreviation) {
  if (typeof value === 'string') {
    return make(
      'td',
      { className: style, title: value },
      style === 'path' ? value.replace(/.*\//, '') : String(abbreviation ?? value),
    );
  }
  if (value === null || value === undefined) return make('td');
  if (style === 'percent') return percentCell(value);
  return make('td', {}, figure(value, style));
}

/**
 * @param {number} value
 * @param {string} style
 */
function figure(value, style) {
  if (style === 'moment' && value >= 1e9) return `${(value / 1e9).toFixed(3)} s`;
  if (style === 'time' || style === 'moment') return duration(value);
  if (style === 'bytes') return quantity(value, 'B');
  return style === 'id' ? String(value) : number(value);
}

/** @param {Column} column */
function heading({ key, heading: text, style }) {
  const isText = ['name', 'text', 'path'].includes(style);
  const ascending = (state.sort === key ? !state.ascending : isText) ? '1' : '';
  const button = make(
    'button',
    { name: key, onclick: () => change({ sort: key, ascending }) },
    text,
  );
  const ariaSort = state.sort === key ? (state.ascending ? 'ascending' : 'descending') : null;
  return make('th', { className: isText ? style : '', ariaSort }, button);
}

/** What stays the same in a row while its figures change. @param {Record<string, Cell>} row */
function identity({ name, label, module, line, tid, start_ns: start, waker, path, process }) {
  return JSON.stringify([state.view, name, label, module, line, tid, start, waker, path, process]);
}

/**
 * A file cannot ask for another order or a search, so it rearranges the rows that it has.
 * @param {Record<string, Cell>[]} rows
 */
function rearranged(rows) {
  const holds = (/** @type {Cell} */ value) =>
    typeof value === 'string' && value.toLowerCase().includes(state.search.toLowerCase());
  const key = (/** @type {Record<string, Cell>} */ row) => row[state.sort] ?? -Infinity;
  const kept = rows.filter((row) => !state.search || Object.values(row).some(holds));
  return kept.sort(
    (a, b) => (Number(key(a) > key(b)) - Number(key(a) < key(b))) * (state.ascending ? 1 : -1),
  );
}

/**
 * @param {TableAnswer} next
 * @returns {number} How many rows there are.
 */
export function showTable(next) {
  answer = next;
  shown = next.rows.map((row, index) =>
    Object.fromEntries([
      ...next.columns.map(({ key }, at) => [key, row[at] ?? null]),
      ...Object.entries(next.abbreviations).map(([key, all]) => [`short ${key}`, all[index]]),
      ['label', next.labels?.[index] ?? null],
    ]),
  );
  if (isOffline) shown = rearranged(shown);
  // Names take the room that is left, so they go between the figures and the places.
  const order = ['name', 'path'];
  const rank = (/** @type {Column} */ { style, key }) =>
    order.indexOf(key === 'line' ? 'path' : style);
  const columns = next.columns.toSorted((a, b) => rank(a) - rank(b));
  const rows = shown.map((row) => {
    const onclick = (/** @type {MouseEvent} */ event) => {
      selected = identity(row);
      showTable(next);
      if (event.detail === 2) activate(row);
    };
    const cells = columns.map(({ key, style }) => cell(row[key], style, row[`short ${key}`]));
    return make('tr', { onclick, ariaSelected: String(identity(row) === selected) }, ...cells);
  });
  const more = make(
    'td',
    { className: 'more', colSpan: columns.length },
    `and ${counted(next.more, 'more row')}`,
  );
  if (next.more > 0) rows.push(make('tr', {}, more));
  const head = make('thead', {}, make('tr', {}, ...columns.map(heading)));
  refill(panel, [make('table', { role: 'grid' }, head, make('tbody', {}, ...rows))]);

  const { name, label } = shown.find((row) => identity(row) === selected) ?? {};
  const isMark = ['marks', 'spans', 'frames'].includes(state.view);
  const namesNoCode = ['threads', 'counters', 'kernels', 'exceptions', 'throws'].includes(
    state.view,
  );
  if (typeof name !== 'string' || namesNoCode) showDetail(null, [hint()]);
  else
    showDetail({
      name: isMark ? `[mark] ${name}` : name,
      unique: String(label ?? name),
      isCode: !isMark && !name.startsWith('[mark] '),
      facts: [],
    });
  return shown.length;
}

function hint() {
  if (state.view === 'threads' && !isOffline) return 'Double-click a thread to pick it';
  if (state.view === 'spans' && !isOffline)
    return 'Double-click a span for what ran in those with its tags';
  return ['flat', 'lines', 'waits'].includes(state.view)
    ? 'Double-click a function for its callers'
    : '';
}

/**
 * As `KEY=VALUE`, without the quotes. Those that hold a list are left out.
 * @param {Cell | undefined} text
 */
function tagsIn(text) {
  const pairs = String(text ?? '').matchAll(
    /(.+?)=(?:"((?:[^"\\]|\\.)*)"|(-?\d+)|\[.*?\])(?: |$)/g,
  );
  return [...pairs].flatMap(([, key, quoted, number]) => {
    const value = number ?? quoted?.replace(/\\(["\\])/g, '$1');
    return value === undefined ? [] : [`${key}=${value}`];
  });
}

/** @param {Record<string, Cell>} row */
function activate(row) {
  if (state.view === 'spans' && !isOffline) {
    const only = { mark: String(row.name), slowest: '', tag: tagsIn(row.tags), span: '' };
    change({ view: 'flame', ...only, zoom: '', sort: '', search: '' });
  } else if (state.view !== 'threads') inspect('callers');
  else if (row.tid && !isOffline)
    change({ view: 'flame', process: [], tid: [String(row.tid)], sort: '' });
}

panel.onkeydown = (event) => {
  const index = shown.findIndex((row) => identity(row) === selected);
  const [row, next] = [shown[index], shown[stepBy(event, index, shown.length) ?? -1]];
  if (event.key === 'Enter' && row && event.target === panel) activate(row);
  if (!next || !answer) return;
  event.preventDefault();
  selected = identity(next);
  showTable(answer);
  panel.querySelector('[aria-selected="true"]')?.scrollIntoView({ block: 'nearest' });
};
