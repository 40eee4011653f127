/** The strip that describes one thing in the timeline, and leads back to its table. */

import { openMenu, openView } from './actions.js';
import { NoAnswer, ask } from './api.js';
import { byId, make } from './dom.js';
import { counted, duration } from './format.js';
import { showNotice } from './notices.js';
import { isOffline } from './offline.js';
import { showSpan } from './row-actions.js';
import { fullTime, status } from './run.js';
import { events, frames } from './selection.js';
import { change } from './state.js';
import { deselect } from './table.js';
import { frozen, placeText, reveal } from './timeline-view.js';

/** @typedef {import('./actions.js').Action} Action */
/** @typedef {import('./timeline-view.js').Place} Place */
/** @typedef {[label: string, line: string | null, kind?: string][]} Frames Innermost first. */
/**
 * @typedef {{from: number, to: number, kind: string, isWait: boolean, waker: string | null,
 *   blamed: string | null, stack: Frames, blamedStack: Frames}} Block
 */

const strip = byId('inspector');

export function closeInspector() {
  const wasOpen = !strip.hidden;
  strip.hidden = true;
  return wasOpen;
}

/**
 * @param {string} title
 * @param {string[]} facts
 * @param {Action[]} actions
 * @param {[heading: string, Frames][]} stacks
 */
function show(title, facts, actions, stacks = []) {
  const frame = (/** @type {Frames[0]} */ [name, line, kind = '']) => {
    const subject = { name, code: name };
    const onclick = () => openView(isOffline ? 'callers' : 'source', subject);
    const oncontextmenu = (/** @type {MouseEvent} */ event) => openMenu(event, subject);
    return make(
      'li',
      { className: kind === 'kernel' ? 'faint' : '' },
      make('button', { className: 'clipped', title: name, onclick, oncontextmenu }, name),
      make('span', { className: 'faint' }, line ?? ''),
    );
  };
  const column = (/** @type {[string, Frames]} */ [heading, all]) =>
    make(
      'div',
      {},
      make('span', { className: 'faint' }, heading),
      make('ol', {}, ...all.map(frame)),
    );
  /** @type {Action} */
  const close = ['Close', () => (closeInspector(), change({ place: '' }, false))];
  const words = facts.filter(Boolean).join(' · ');
  const bar = make(
    'header',
    {},
    make('strong', { className: 'clipped', title }, title),
    make('span', { className: 'clipped', title: words }, words),
  );
  bar.append(
    make('span', { className: 'spacer' }),
    ...[...actions, close].map(([name, onclick]) => make('button', { onclick }, name)),
  );
  strip.replaceChildren(
    bar,
    make('section', {}, ...stacks.filter(([, all]) => all.length > 0).map(column)),
  );
  strip.hidden = false;
  // The program's own frames say most, and lie below the kernel's.
  for (const list of strip.querySelectorAll('ol')) {
    const entry = [...list.querySelectorAll('li')].findLast((it) => it.className === 'faint');
    list.scrollTop = entry?.offsetTop ?? 0;
  }
}

/**
 * @param {string} view
 * @param {string} title
 * @param {string} search
 * @returns {Action}
 */
function toTable(view, title, search) {
  return [
    `Show in ${title}`,
    () => (deselect(), change({ view, search, sort: '', ascending: '' })),
  ];
}

/**
 * @param {import('./timeline.js').Bar} bar
 * @param {Place} place
 */
export function inspectBar({ name, kind, id, thrown, tags, count }, place) {
  const length = place.to > place.from ? duration((place.to - place.from) * 1e6) : '';
  /** @type {Action[]} */
  const actions = [];
  if (kind === 'log') actions.push(toTable('logs', 'Log', name));
  else if (thrown) actions.push(toTable('throws', 'Throws', thrown));
  else if (['kernel', 'copy', 'launch'].includes(kind))
    actions.push(toTable('kernels', 'Kernels', name));
  else if (id && ['span', 'async', 'frame'].includes(kind)) {
    actions.push(['What ran in it', () => showSpan(id, place, [name, tags])]);
    actions.push(
      kind === 'frame'
        ? toTable('frames', 'Frames', String(id))
        : toTable('spans', 'Spans', String(id)),
    );
  } else actions.push(toTable('marks', 'Marks', name));
  show(
    thrown ?? (name || 'Several'),
    [count > 1 ? `${count} of them` : kind, length, tags ?? '', fullTime(place.from, 1)],
    actions,
  );
}

/**
 * @param {string} title
 * @param {string[]} stack Outermost first.
 * @param {string[]} facts
 * @param {Action[]} actions
 */
export function inspectStack(title, stack, facts = [], actions = []) {
  show(title, facts, actions, [['Stack', stack.toReversed().map((name) => [name, null])]]);
}

/**
 * @param {string} name
 * @param {import('./api.js').Parameters} parameters
 */
async function askOrTell(name, parameters) {
  try {
    return await ask(name, parameters);
  } catch (error) {
    showNotice(error instanceof NoAnswer ? error.message : 'rprof does not answer.');
  }
}

/**
 * Describes the block of a thread at a moment.
 * @param {number} tid
 * @param {number} time
 * @param {number} slack
 * @param {Action[]} more
 */
export async function inspectBlock(tid, time, slack, more = []) {
  if (!status) return;
  const where = { tid: String(tid), thread: String(tid), at: String(time), slack: String(slack) };
  /** @type {Block | null | undefined} */
  const block = await askOrTell('block', { ...frames(status), hideIdle: '', ...where });
  if (block === null)
    show(
      'Short blocks',
      ['They were too many for each to have its stack taken. Waits has their sums'],
      [toTable('waits', 'Waits', String(tid))],
    );
  if (!block) return;
  const { from, to, kind, isWait, waker, blamed, stack, blamedStack } = block;
  change({ ...frozen(true), place: placeText({ from, to, tid }) }, false);
  const facts = [
    duration((to - from) * 1e6),
    waker ? `Woken by ${waker}` : '',
    blamed && blamed !== waker ? `Held up by ${blamed}` : '',
    fullTime(from, 1),
  ];
  const actions = isWait ? [...more, toTable('waits', 'Waits', String(tid))] : more;
  show(kind, facts, actions, [
    [`Stack of thread ${tid}`, stack],
    [`Stack of ${blamed}, as it let go`, blamedStack],
  ]);
}

/**
 * Leads to the waits or the throws that a row stands for, one after the other.
 * @param {import('./api.js').Parameters} wanted
 * @param {string[] | null} stack
 */
export async function findEvents(wanted, stack) {
  if (!status) return;
  /** @type {{count: number, places: Place[]} | undefined} */
  const found = await askOrTell('events', { ...events(status), ...frames(status), ...wanted });
  if (found?.count === 0)
    show(
      'Short waits',
      ['None of them has a place in time: they were too many for each to have its stack taken'],
      [],
    );
  const visit = (/** @type {number} */ index) => {
    const place = found?.places[index];
    if (!found || !place) return;
    reveal(place);
    const of = `${index + 1} of ${counted(found.count, wanted.thrown ? 'throw' : 'wait')}`;
    /** @type {Action[]} */
    const next = [[`Next (${of})`, () => visit((index + 1) % found.places.length)]];
    if (wanted.thrown)
      inspectStack(String(wanted.thrown), stack ?? [], [fullTime(place.from, 1)], next);
    else void inspectBlock(place.tid, (place.from + place.to) / 2, 0, next);
  };
  visit(0);
}
