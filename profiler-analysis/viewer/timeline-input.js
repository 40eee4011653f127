/** Moving about the timeline, and picking a range in it. */

import { byId } from './dom.js';
import { counted, duration, moment, quantity } from './format.js';
import { isOffline } from './source.js';
import { change, parseRange, rangeText, state } from './state.js';
import { graphs, paint, ruler, tracks } from './timeline-paint.js';
import { GRAPH, LANE, pick, rowsOf, showLabels } from './timeline.js';
import { hideTooltip, showTooltip } from './tooltip.js';

/** @typedef {import('./state.js').Range} Range */

const SHORTEST = 0.001;
const DRAG_PIXELS = 4;
const REPAIRS = new Map([
  ['unknownStart', 'Its start was not recorded, so it was at least this long'],
  ['unfinished', 'It had not ended, so it was at least this long'],
]);

/** @type {import('./timeline-paint.js').Scene | null} */
let scene = null;
/** All that there is. @type {Range} */
let kept = { from: 0, to: 1 };
/** @type {{left: number, time: number, hasMoved: boolean} | null} */
let drag = null;

/**
 * @param {import('./timeline.js').TimelineAnswer} answer
 * @param {Range} all
 */
export function showTimeline(answer, all) {
  kept = all;
  // What is under a held pointer must not move away.
  if (drag && scene) return;
  scene = { answer, rows: [], shown: answer, range: null };
  redrawTimeline();
}

/** Follows the state at once, with the buckets at hand. */
export function redrawTimeline() {
  if (!scene || drag) return;
  const { answer } = scene;
  const [shown, range] = [parseRange(state.shown), parseRange(isOffline ? '' : state.range)];
  scene = {
    answer,
    rows: rowsOf(answer),
    range,
    shown: shown ?? { from: answer.from, to: Math.max(answer.to, answer.from + 1) },
  };
  showLabels(scene.rows);
  paint(scene);
}

/** Stops following, at what is on the screen. */
export function frozen() {
  return { shown: scene ? rangeText(scene.shown) : '' };
}

/**
 * @param {number} factor What the length is multiplied by.
 * @param {number} shift How far to move, in lengths.
 * @param {number} pivot The share of the way across that stays in place.
 */
export function move(factor, shift, pivot = 0.5) {
  if (!scene) return;
  const old = scene.shown.to - scene.shown.from;
  const length = Math.min(Math.max(old * factor, SHORTEST), kept.to - kept.from);
  const from = Math.max(
    kept.from,
    Math.min(scene.shown.from + (old - length) * pivot + old * shift, kept.to - length),
  );
  change({ shown: rangeText({ from, to: from + length }) }, false);
}

export function zoomIn() {
  if (state.range) change({ shown: state.range, range: '' });
  else move(0.5, 0);
}

export function showAll() {
  change({ shown: '', range: '', last: 'all' });
}

/** @param {MouseEvent} event */
function across(event) {
  return Math.max(
    0,
    Math.min(1, (event.clientX - graphs.getBoundingClientRect().left) / graphs.clientWidth),
  );
}

/**
 * @param {import('./timeline-paint.js').Scene} scene
 * @param {MouseEvent} event
 */
function under({ shown, rows }, event) {
  const [length, y] = [shown.to - shown.from, event.clientY - graphs.getBoundingClientRect().top];
  const [time, slack] = [shown.from + across(event) * length, (2 * length) / graphs.clientWidth];
  const row =
    y < 0 ? undefined : rows.find(({ top, height }) => y + tracks.scrollTop < top + height);
  const lane = row?.thread?.lanes[Math.floor((y + tracks.scrollTop - row.top - GRAPH) / LANE)];
  const near = (/** @type {number} */ by) =>
    lane?.find(({ from, to }) => time >= from - by && time <= to + by);
  return { time, row, bar: near(0) ?? near(slack) };
}

/**
 * @param {import('./timeline-paint.js').Scene} scene
 * @param {MouseEvent} event
 * @returns {string[]}
 */
function describe(scene, event) {
  const { time, row, bar } = under(scene, event);
  const { firstBucket, bucket, losses } = scene.answer;
  if (bar) {
    const length = duration((bar.to - bar.from) * 1e6);
    const what =
      bar.count > 1
        ? `${counted(bar.count, ['kernel', 'copy'].includes(bar.kind) ? 'record' : 'mark')}, ${duration(bar.busy * 1e6)} in all; zoom in to tell them apart`
        : `${bar.kind}${['instant', 'launch'].includes(bar.kind) ? '' : `, ${length}`}`;
    return [
      bar.name || 'Several',
      what,
      `At ${moment(bar.from, bucket)}`,
      bar.tags ?? '',
      REPAIRS.get(bar.repair ?? '') ?? '',
    ];
  }
  if (!row || row.kind === 'note' || row.kind === 'counters') return [];
  const index = Math.floor((time - firstBucket) / bucket);
  const value = row.values[index];
  const part = (/** @type {string} */ word, /** @type {number | null | undefined} */ share) =>
    share ? `${word} ${Math.min(share, 100)}%` : '';
  const lines = row.thread
    ? [
        part('On a CPU', value),
        part('Waiting', row.thread.wait[index]),
        part('Asleep', row.thread.sleep[index]),
      ]
    : [
        row.kind === 'counter'
          ? typeof value === 'number'
            ? quantity(value, row.unit ?? '')
            : 'No reading'
          : `${((value ?? 0) / 100).toFixed(2)} CPUs`,
      ];
  const isLossy = row.kind === 'total' && losses.some((at) => Math.abs(at - index) < 2);
  return [
    row.name,
    ...lines,
    isLossy ? 'Something was lost here' : '',
    `At ${moment(time, bucket)}`,
  ];
}

for (const canvas of [ruler, graphs]) {
  canvas.onpointerdown = (event) => {
    if (!scene || event.button !== 0 || isOffline) return;
    drag = { left: event.clientX, time: under(scene, event).time, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!scene) return;
    if (!drag) return showTooltip(event, describe(scene, event));
    drag.hasMoved ||= Math.abs(event.clientX - drag.left) > DRAG_PIXELS;
    if (!drag.hasMoved) return;
    const { time } = under(scene, event);
    scene.range = { from: Math.min(time, drag.time), to: Math.max(time, drag.time) };
    hideTooltip();
    paint(scene);
  };
  canvas.onpointerup = (event) => {
    const ended = drag;
    drag = null;
    if (!scene || !ended) return;
    const { row, bar } = under(scene, event);
    if (ended.hasMoved && scene.range) change({ ...frozen(), range: rangeText(scene.range) });
    else if (bar && bar.to > bar.from) {
      // An async span's work is on whichever threads poll it.
      const tid = bar.kind === 'async' || bar.kind === 'frame' ? [] : [String(row?.thread?.tid)];
      change({ ...frozen(), range: rangeText(bar), process: [], tid });
    } else if (state.range) change({ range: '' });
    else if (row) pick(row, event.ctrlKey || event.metaKey || event.shiftKey);
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.onpointerleave = hideTooltip;
  canvas.onwheel = (event) => {
    const isZoom = event.ctrlKey || event.metaKey || canvas === ruler;
    const sideways = event.shiftKey
      ? event.deltaX + event.deltaY
      : Math.abs(event.deltaX) > Math.abs(event.deltaY)
        ? event.deltaX
        : 0;
    if (sideways) move(1, sideways / graphs.clientWidth);
    else if (isZoom) move(2 ** (event.deltaY / 200), 0, across(event));
    else return;
    event.preventDefault();
  };
}

const repaint = () => void (scene && paint(scene));
tracks.onscroll = repaint;
const observer = new ResizeObserver(repaint);
[tracks, byId('labels')].forEach((element) => observer.observe(element));
byId('zoom-in').onclick = zoomIn;
byId('zoom-out').onclick = () => move(2, 0);
byId('zoom-all').onclick = showAll;

const divider = byId('divider');
divider.onpointerdown = (event) => divider.setPointerCapture(event.pointerId);
divider.onpointermove = (event) => {
  if (!divider.hasPointerCapture(event.pointerId)) return;
  const height = Math.min(event.clientY, innerHeight - 160) - tracks.getBoundingClientRect().top;
  tracks.style.setProperty('--tracks', `${Math.max(0, height)}px`);
};
