/** The Source panel: a function's lines and instructions, with the cost of each. */

import { showDetail } from './actions.js';
import { byId, make, refill } from './dom.js';
import { amount, percent } from './format.js';
import { nextMatch } from './search.js';
import { state } from './state.js';
import { percentCell } from './table.js';

/**
 * @typedef {{file: string | null, line: number, text: string | null, own: number, total: number,
 *   address: string | null, target: string | null, margin: string}} Row
 * @typedef {{name: string, total: number, notes: string[], rows: Row[]}} Listing
 * @typedef {{basis: import('./api.js').Basis, unit: string, whole: number, listings: Listing[]}} SourceAnswer
 */

const panel = byId('source');
let drawn = '';

/**
 * @param {string} className
 * @param {string} text
 */
function wide(className, text) {
  return make('tr', { className }, make('td', { colSpan: 5 }, text));
}

/** @param {Element | null | undefined} row */
function moveTo(row) {
  panel.querySelector('[aria-selected="true"]')?.removeAttribute('aria-selected');
  row?.setAttribute('aria-selected', 'true');
  row?.scrollIntoView({ block: 'center' });
}

/**
 * @param {SourceAnswer} answer
 * @param {Listing} listing
 */
function rowsOf({ unit, whole }, { name, total, notes, rows }) {
  const hasCode = rows.some((row) => row.address);
  const hottest = rows.reduce((most, row) => Math.max(most, row.total), 1);
  const all = [
    wide(
      'title',
      `${name}: ${amount(total, unit)} with what it calls, ${percent(total, whole)} of the whole`,
    ),
  ];
  all.push(...notes.map((note) => wide('note', `${note.charAt(0).toUpperCase()}${note.slice(1)}`)));
  rows.forEach((row, at) => {
    const last = rows[at - 1];
    if (!hasCode && last?.file !== row.file) all.push(wide('file', row.file ?? 'No line'));
    else if (!hasCode && last && row.text !== null && last.line + 1 !== row.line)
      all.push(wide('file', '…'));
    const isHeading = hasCode && !row.address;
    const text = isHeading
      ? `${row.file?.replace(/.*\//, '')}:${row.line}  ${row.text?.trimStart() ?? ''}`
      : (row.text ?? '');
    const isMatch = state.search !== '' && text.toLowerCase().includes(state.search.toLowerCase());
    const code = make(
      'td',
      { className: 'code' },
      make('span', { className: 'faint' }, row.margin && `${row.margin} ${isHeading ? '' : '  '}`),
    );
    const words = make(
      'span',
      { className: `${isMatch ? 'match' : ''} ${row.target ? 'jump' : ''}` },
      text,
    );
    words.onclick = () =>
      row.target && moveTo(panel.querySelector(`[data-address="${row.target}"]`));
    code.append(words);
    const cells = [row.own, row.total].map((value) => percentCell((100 * value) / (total || 1)));
    const place = make(
      'td',
      { className: 'faint' },
      row.address ?? (hasCode || !row.line ? '' : String(row.line)),
    );
    const className = `${isHeading ? 'heading' : ''} ${row.total === hottest ? 'hottest' : ''}`;
    const element = make(
      'tr',
      { className },
      ...cells,
      make('td', {}, row.total ? amount(row.total, unit) : ''),
      place,
      code,
    );
    if (row.address) element.dataset.address = row.address;
    all.push(element);
  });
  return all;
}

/**
 * @param {SourceAnswer} answer
 * @returns {number} How many rows match the search.
 */
export function showSource(answer) {
  const headings = ['Self', 'Total', '', state.asm ? 'Address' : 'Line'].map((text) =>
    make('th', {}, text),
  );
  const head = make(
    'tr',
    {},
    ...headings,
    make('th', { className: 'name' }, 'Shares are of the function’s total'),
  );
  const rows = answer.listings.flatMap((listing) => rowsOf(answer, listing));
  // What is in doubt must stay in sight when the hottest line is scrolled to.
  const notes = rows.splice(1, answer.listings[0]?.notes.length ?? 0);
  const table = make('table', {}, make('thead', {}, ...notes, head), make('tbody', {}, ...rows));
  refill(panel, [table]);
  const subject = [state.function, state.asm, state.search].join();
  // A click may be under way, until whose end the rows wait.
  const first = table.querySelector('.match')?.closest('tr') ?? table.querySelector('.hottest');
  if (drawn !== subject) setTimeout(() => first?.scrollIntoView({ block: 'center' }));
  drawn = subject;
  const file = answer.listings[0]?.rows.find((row) => row.file)?.file;
  showDetail({ name: state.function, code: state.function, facts: [file ?? ''] });
  return table.querySelectorAll('.match').length;
}

/**
 * @param {number} step
 * @returns {[index: number, count: number]}
 */
export function stepThroughSource(step) {
  const matches = [...panel.querySelectorAll('tr:has(.match)')];
  const last = matches.findIndex((row) => row.ariaSelected === 'true');
  const index = nextMatch(last, step, matches.length);
  moveTo(matches[index]);
  return [index, matches.length];
}
