/** The search box, what it has found, and the way from one match to the next. */

import { byId, find } from './dom.js';
import { number } from './format.js';
import { change, state } from './state.js';

/** @typedef {(step: number) => [index: number, count: number]} Step */

const box = find('#search', HTMLInputElement);
/** The open panel's. @type {Step | null} */
let stepThrough = null;
/** How many matches there are, where the panel has only the widest. @type {number | null} */
let total = null;
let searched = '';

/**
 * @param {string} words
 * @param {Step | null} step
 * @param {number | null} count
 */
export function showMatches(words, step = null, count = null) {
  [stepThrough, total] = [state.search ? step : null, count];
  byId('matched').textContent = state.search ? words : '';
  byId('match-steps').hidden = !stepThrough;
  if (searched !== [state.view, state.search].join()) byId('match-place').textContent = '';
  searched = [state.view, state.search].join();
}

/**
 * The index of the match that a step leads to, going round at the ends.
 * @param {number} last The selected match, or -1.
 * @param {number} step 1 or -1.
 * @param {number} count
 */
export function nextMatch(last, step, count) {
  return (last < 0 && step < 0 ? count - 1 : last + step + count) % count;
}

/** @param {number} step 1 or -1. */
export function stepToMatch(step) {
  const [index, count] = stepThrough?.(step) ?? [0, 0];
  const of = total && total > count ? `the ${number(count)} widest` : number(count);
  byId('match-place').textContent = count > 0 ? `${index + 1} of ${of}` : '';
}

// Back undoes a whole search, and not each letter.
box.oninput = () => change({ search: box.value }, state.search === '');
byId('next-match').onclick = () => stepToMatch(1);
byId('previous-match').onclick = () => stepToMatch(-1);
