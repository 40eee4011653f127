/** What part of the run the timeline shows, and the ways to move about in it. */

import { byId, inOrderOf } from './dom.js';
import { moment } from './format.js';
import { isOffline } from './offline.js';
import { clockTime, isFollowing, parseTime, status } from './run.js';
import { change, parseRange, rangeText, state } from './state.js';
import { paint, tracks } from './timeline-paint.js';
import { placedTid, rowsOf, showLabels } from './timeline.js';

/** @typedef {import('./state.js').Range} Range */
/** @typedef {Range & {tid: number}} Place */
/** @typedef {import('./timeline.js').TimelineAnswer} TimelineAnswer */

const SHORTEST = 0.001;
/** How much is shown around a moment that has no length, and at most around a typed time. */
const [AROUND_MOMENT, AROUND_TYPED] = [20, 60_000];

/** @type {import('./timeline-paint.js').Scene | null} */
export let scene = null;
let isHeld = false;
let scrolledPlace = '';

/** What is under a held pointer must not move away. @param {boolean} isPressed */
export function holdStill(isPressed) {
  isHeld = isPressed;
}

/**
 * Keeps the rows where they were, also those that have gone.
 * @param {TimelineAnswer} answer
 * @param {TimelineAnswer} earlier
 * @returns {TimelineAnswer}
 */
function steadied(answer, earlier) {
  const isGone = (/** @type {{name: string}} */ { name }) =>
    !answer.processes.some((it) => it.name === name);
  const gone = earlier.processes
    .filter(isGone)
    .map((it) => ({ ...it, cpu: [], cpuMs: 0, threads: [] }));
  const processes = inOrderOf(
    [...answer.processes, ...gone],
    earlier.processes,
    ({ name }) => name,
  ).map((process) => {
    const before = earlier.processes.find(({ name }) => name === process.name)?.threads ?? [];
    return { ...process, threads: inOrderOf(process.threads, before, ({ tid }) => tid) };
  });
  return { ...answer, processes };
}

/** @param {TimelineAnswer} answer */
export function showTimeline(answer) {
  if (isHeld && scene) return;
  const isSteady = scene && isFollowing() && tracks.matches(':hover');
  scene = {
    answer: isSteady && scene ? steadied(answer, scene.answer) : answer,
    rows: [],
    shown: answer,
    range: null,
  };
  redrawTimeline();
}

/** Follows the state at once, with the buckets at hand. */
export function redrawTimeline() {
  if (!scene || isHeld) return;
  const { answer } = scene;
  const [shown, range] = [parseRange(state.shown), parseRange(isOffline ? '' : state.range)];
  const all = { from: answer.from, to: Math.max(answer.to, answer.from + 1) };
  scene = { answer, rows: rowsOf(answer), range, shown: shown ?? all };
  showLabels(scene.rows);
  const placed = scene.rows.find(({ thread }) => String(thread?.tid) === placedTid());
  if (placed && scrolledPlace !== state.place) {
    scrolledPlace = state.place;
    // The labels may be waiting for the end of a click.
    setTimeout(() => {
      const least = placed.top + placed.height - tracks.clientHeight;
      tracks.scrollTop = Math.min(placed.top, Math.max(tracks.scrollTop, least));
    }, 20);
  }
  const has = (/** @type {'wait' | 'sleep' | 'runnable'} */ layer) =>
    scene?.rows.some(({ thread }) => thread?.[layer].length);
  const used = {
    wait: has('wait'),
    sleep: has('sleep'),
    runnable: has('runnable'),
    bad: answer.losses.length,
    gap: answer.gaps.length,
  };
  for (const [name, isUsed] of Object.entries(used)) byId(`legend-${name}`).hidden = !isUsed;
  paint(scene);
}

/**
 * Stops following, at what is on the screen.
 * @param {boolean} isOnlyIfLive
 */
export function frozen(isOnlyIfLive = false) {
  return {
    shown: scene && (!isOnlyIfLive || isFollowing()) ? rangeText(scene.shown) : state.shown,
  };
}

/**
 * As much of a stretch as there is, moved inside what is kept.
 * @param {number} from
 * @param {number} wanted Its length.
 */
function within(from, wanted) {
  const kept = status ?? { from: 0, to: 1 };
  const length = Math.min(Math.max(wanted, SHORTEST), kept.to - kept.from);
  const start = Math.max(kept.from, Math.min(from, kept.to - length));
  return rangeText({ from: start, to: start + length });
}

/**
 * @param {number} factor What the length is multiplied by.
 * @param {number} shift How far to move, in lengths.
 * @param {number} pivot The share of the way across that stays in place.
 */
export function move(factor, shift, pivot = 0.5) {
  if (!scene) return;
  const old = scene.shown.to - scene.shown.from;
  const length = Math.max(old * factor, SHORTEST);
  change({ shown: within(scene.shown.from + (old - length) * pivot + old * shift, length) }, false);
}

export function zoomIn() {
  const range = parseRange(state.range);
  const isInside = range && scene && range.to - range.from <= scene.shown.to - scene.shown.from;
  if (isInside) change({ shown: state.range, range: '' });
  else move(0.5, 0);
}

export function showAll() {
  change({ shown: '', range: '', last: 'all' });
}

/** @param {Place} place */
export function placeText({ from, to, tid }) {
  return [from, to, tid].join('_');
}

/** Zooms in on a place. The selection stays, and so does the table that led there. @param {Place} place */
export function reveal(place) {
  if (!scene) return;
  const margin = place.to - place.from || AROUND_MOMENT / 2;
  const shown = within(place.from - margin, place.to - place.from + 2 * margin);
  change({ shown, range: state.range || rangeText(scene.shown), place: placeText(place) });
}

/**
 * Shows a typed time, or the range between two.
 * @param {string} text
 * @returns {string} Why it cannot, or nothing.
 */
export function goTo(text) {
  if (!scene || !status) return '';
  const [from = NaN, to = from, ...rest] = text
    .trim()
    .split(/ +(?:to|-|–) +/)
    .map(parseTime);
  if (!(from <= to) || rest.length > 0)
    return 'Give a time such as 14:02:30 or 12.5 s, or two with “to” between them';
  // A time of day stands for the whole of its minute, or of its second.
  const colons = text.trim().split(' ').at(-1)?.match(/:/g)?.length ?? 0;
  if (to < status.from - (colons === 1 ? 60_000 : 1000) || from > status.to) {
    const bounds = [status.from, status.to].map((it) =>
      colons ? clockTime(it, 1000, true) : moment(it, 100),
    );
    return `That is not between ${bounds.join(' and ')}`;
  }
  const around = Math.min(
    scene.shown.to - scene.shown.from,
    (status.to - status.from) / 10,
    AROUND_TYPED,
  );
  const start = Math.max(from, status.from);
  const shown =
    to > start ? within(start, Math.min(to, status.to) - start) : within(from - around / 2, around);
  change({ shown, range: '', place: to > from ? '' : `${from}_${from}_` });
  return '';
}
