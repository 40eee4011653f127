/** What the rows of each table stand for, and where they lead. */

import { openView } from './actions.js';
import { duration } from './format.js';
import { findEvents, inspectStack } from './inspector.js';
import { isOffline } from './offline.js';
import { NO_MARK } from './selection.js';
import { change, state } from './state.js';
import { frozen, placeText, reveal } from './timeline-view.js';

/** @typedef {import('./table.js').Row} Row */
/** @typedef {import('./actions.js').Action} Action */

/** @type {Record<string, string>} */
export const HINTS = {
  flat: 'Double-click a function for its callers and callees, or right-click it for more',
  lines: 'Double-click a line for its source',
  threads: 'Double-click a thread to pick it',
  waits: 'Double-click a row for its longest wait in the timeline',
  'wait-paths': 'Double-click a row for its longest wait in the timeline',
  marks: 'Click a mark for a histogram of its lengths',
  spans: 'Click a span for its place in the timeline, or double-click it for what ran in it',
  frames: 'Click a frame for its place in the timeline, or double-click it for what ran in it',
  throws: 'Click a row for its whole stack, or double-click it for its place in the timeline',
  logs: 'Click a line for its place in the timeline, or double-click it to zoom in on that',
};

/** @param {Row} row */
function placeOf({ cells: { start_ns: start, wall_ns: length, tid } }) {
  if (typeof start !== 'number') return null;
  return { from: start / 1e6, to: (start + Number(length ?? 0)) / 1e6, tid: Number(tid) };
}

/**
 * Shows what ran in one span or frame. A run that is followed pauses, or the span would slide away.
 * @param {number} id
 * @param {import('./timeline-view.js').Place} place
 * @param {unknown[]} words Its name and its tags.
 */
export function showSpan(id, place, words) {
  const spanName = `${words.filter(Boolean).join(' ')} (${duration((place.to - place.from) * 1e6)})`;
  const only = { ...NO_MARK, span: String(id), spanName, place: placeText(place) };
  change({ view: 'flame', ...frozen(true), ...only, zoom: '', sort: '', search: '' });
}

/** The first is what a double click does. @param {Row} row @returns {Action[]} */
function actionsOf(row) {
  const [{ id, tid, name, kind, process }, place] = [row.cells, placeOf(row)];
  const text = (/** @type {unknown} */ value) => String(value ?? '');
  /** @param {import('./api.js').Parameters} wanted @returns {Action[]} */
  const events = (wanted) =>
    isOffline ? [] : [['Show in the timeline', () => findEvents(wanted, row.stack)]];
  if (isOffline) return [];
  if (place) {
    /** @type {Action} */
    const zoom = ['Zoom in on it', () => reveal(place)];
    return typeof id === 'number'
      ? [['What ran in it', () => showSpan(id, place, [name, row.cells.tags])], zoom]
      : [zoom];
  }
  if (state.view === 'threads' && tid)
    return [['Pick it', () => change({ view: 'flame', process: [], tid: [text(tid)], sort: '' })]];
  if (state.view === 'waits')
    return events({ thread: text(tid), kind: text(kind), in: text(name) });
  if (state.view === 'wait-paths')
    return events({ of: text(process), kind: text(kind), in: row.stack ?? [] });
  return ['throws', 'exceptions'].includes(state.view)
    ? events({ thrown: text(name), in: row.stack ?? [] })
    : [];
}

/** @param {Row} row @returns {import('./actions.js').Subject} */
export function subjectOfRow(row) {
  const { name, label, text, path } = row.cells;
  const subject = { name: String(name ?? text ?? path ?? ''), actions: actionsOf(row) };
  if (['marks', 'spans', 'frames'].includes(state.view)) return { ...subject, mark: subject.name };
  if (subject.name.startsWith('[mark] '))
    return { ...subject, mark: subject.name.replace('[mark] ', '') };
  const by = state.view === 'flat' ? state.by : 'function';
  const namesCode =
    ['flat', 'lines', 'waits'].includes(state.view) &&
    !['process', 'container', 'pod', 'namespace'].includes(by);
  const innermost = ['wait-paths', 'throws'].includes(state.view) ? row.stack?.at(-1) : undefined;
  return { ...subject, code: namesCode && name ? String(label ?? name) : innermost, by };
}

/** For a row that has been selected. @param {Row} row */
export function pointAt(row) {
  const place = placeOf(row);
  if (state.view === 'throws' && row.stack) inspectStack(String(row.cells.name), row.stack);
  // A mark's histogram follows the selection too.
  change(place ? { place: placeText(place) } : {}, false);
}

/** @param {Row} row */
export function activate(row) {
  const subject = subjectOfRow(row);
  const [own] = subject.actions ?? [];
  if (own) own[1]();
  else if (subject.code)
    openView(state.view === 'lines' && !isOffline ? 'source' : 'callers', subject);
}
