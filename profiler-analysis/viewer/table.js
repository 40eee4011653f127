/** The views of `rprof report`, as tables that can be sorted. */

import { openMenu, select, showDetail } from './actions.js';
import { byId, inOrderOf, make, refill, scrollToSelected } from './dom.js';
import { counted, duration, number, percent, quantity } from './format.js';
import { isOffline } from './offline.js';
import { HINTS, activate, pointAt, subjectOfRow } from './row-actions.js';
import { clockTime, fullTime, usesClock } from './run.js';
import { nextMatch } from './search.js';
import { change, state } from './state.js';

/** @typedef {string | number | null} Cell */
/** @typedef {{key: string, heading: string, style: string}} Column */
/**
 * @typedef {object} TableAnswer
 * @property {import('./api.js').Basis} basis
 * @property {Column[]} columns
 * @property {Cell[][]} rows
 * @property {number} more
 * @property {Record<string, string[]>} abbreviations By key, for each row, in columns of functions.
 * @property {string[] | null} labels For each row, what stands for its function and no other.
 * @property {(string[] | null)[] | null} stacks For each row, its functions from the outermost.
 */
/** @typedef {{cells: Record<string, Cell>, stack: string[] | null}} Row */

const panel = byId('table');
/** @type {TableAnswer | null} */
let answer = null;
/** @type {Row[]} */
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
  return make(
    'td',
    { title: style === 'moment' ? fullTime(value / 1e6, 0.001) : '' },
    figure(value, style),
  );
}

/**
 * @param {number} value
 * @param {string} style
 */
function figure(value, style) {
  if (style === 'moment' && usesClock()) return clockTime(value / 1e6, 1);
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

/** What stays the same in a row while its figures change. @param {Row} row */
function identity({ cells, stack }) {
  const keys = 'name label module line pid tid start_ns waker_tid kind process group'.split(' ');
  return JSON.stringify([state.view, keys.map((key) => cells[key]), stack]);
}

/**
 * A file cannot ask for another order or a search, so it rearranges the rows that it has.
 * @param {Row[]} rows
 * @param {Column[]} columns
 */
function rearranged(rows, columns) {
  const searched = columns.filter(({ style }) => ['name', 'text', 'path', 'id'].includes(style));
  const holds = (/** @type {Cell | undefined} */ value) =>
    String(value ?? '')
      .toLowerCase()
      .includes(state.search.toLowerCase());
  const key = (/** @type {Row} */ row) => row.cells[state.sort] ?? -Infinity;
  const kept = rows.filter(
    ({ cells }) => !state.search || searched.some((it) => holds(cells[it.key])),
  );
  return kept.sort(
    (a, b) => (Number(key(a) > key(b)) - Number(key(a) < key(b))) * (state.ascending ? 1 : -1),
  );
}

/**
 * @param {TableAnswer} next
 * @param {boolean} isRefresh
 * @returns {number} How many rows there are.
 */
export function showTable(next, isRefresh) {
  answer = next;
  const rows = next.rows.map((row, index) => ({
    cells: Object.fromEntries([
      ...next.columns.map(({ key }, at) => [key, row[at] ?? null]),
      ...Object.entries(next.abbreviations).map(([key, all]) => [`short ${key}`, all[index]]),
      ['label', next.labels?.[index] ?? null],
    ]),
    stack: next.stacks?.[index] ?? null,
  }));
  const isSteady = isRefresh && panel.matches(':hover') && state.view !== 'logs';
  shown = isOffline
    ? rearranged(rows, next.columns)
    : inOrderOf(rows, isSteady ? shown : [], identity);
  const isChosen = (/** @type {Row} */ row) =>
    state.view === 'flat' && row.cells.label === state.function;
  const current = selectedRow() ?? shown.find(isChosen) ?? shown.find(isPlaced);
  selected = current ? identity(current) : selected;
  draw();
  if (!isRefresh) scrollToSelected(panel);
  return shown.length;
}

/** Whether it is what stands out in the timeline. @param {Row} row */
function isPlaced({ cells }) {
  const [from, , tid] = state.place.split('_').map(Number);
  return cells.tid === tid && Math.abs(Number(cells.start_ns) / 1e6 - Number(from)) < 1e-6;
}

export function selectedRow() {
  return shown.find((row) => identity(row) === selected);
}

/** For when the timeline leads to a row. */
export function deselect() {
  selected = '';
}

/** @param {Row} row */
function choose(row) {
  selected = identity(row);
  draw();
  select(subjectOfRow(row));
  pointAt(row);
}

function draw() {
  if (!answer) return;
  // Names take the room that is left, so they go between the figures and the places.
  const order = ['name', 'path'];
  const rank = (/** @type {Column} */ { style, key }) =>
    order.indexOf(key === 'line' ? 'path' : style);
  const isOfUse = (/** @type {Column} */ { key, style }) =>
    state.view !== 'flat' ||
    style === 'percent' ||
    key === state.sort ||
    shown.some(({ cells }) => cells[key]);
  const columns = answer.columns.filter(isOfUse).toSorted((a, b) => rank(a) - rank(b));
  const rows = shown.map((row) => {
    const onclick = (/** @type {MouseEvent} */ event) => {
      choose(row);
      if (event.detail === 2) activate(row);
    };
    const oncontextmenu = (/** @type {MouseEvent} */ event) => (
      choose(row),
      openMenu(event, subjectOfRow(row))
    );
    const cells = columns.map(({ key, style }) =>
      cell(row.cells[key], style, row.cells[`short ${key}`]),
    );
    return make(
      'tr',
      { onclick, oncontextmenu, ariaSelected: String(identity(row) === selected) },
      ...cells,
    );
  });
  const more = `and ${counted(answer.more, state.view === 'logs' && !state.sort ? 'earlier line' : 'more row')}`;
  if (answer.more > 0)
    rows.push(make('tr', {}, make('td', { className: 'more', colSpan: columns.length }, more)));
  const head = make('thead', {}, make('tr', {}, ...columns.map(heading)));
  refill(panel, [make('table', { role: 'grid' }, head, make('tbody', {}, ...rows))]);
  const row = selectedRow();
  showDetail(row ? subjectOfRow(row) : null, [(!isOffline && HINTS[state.view]) || '']);
}

/** @param {Row | undefined} row */
function moveTo(row) {
  if (row) choose(row);
  scrollToSelected(panel);
}

/**
 * Every row is a match, so this selects the next or the previous row.
 * @param {number} step
 * @returns {[index: number, count: number]}
 */
export function stepThroughTable(step) {
  const last = shown.findIndex((row) => identity(row) === selected);
  const index = nextMatch(last, step, shown.length);
  moveTo(shown[index]);
  return [index, shown.length];
}

panel.onkeydown = (event) => {
  const index = shown.findIndex((row) => identity(row) === selected);
  const [row, next] = [shown[index], shown[stepBy(event, index, shown.length) ?? -1]];
  if (event.key === 'Enter' && row && event.target === panel) activate(row);
  if (!next) return;
  event.preventDefault();
  moveTo(next);
};
