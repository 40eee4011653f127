/** What the pointer does in the timeline: tooltips, picks, drags and the wheel. */

import { byId, find } from './dom.js';
import { counted, duration, quantity } from './format.js';
import { closeInspector, inspectBar, inspectBlock } from './inspector.js';
import { isOffline } from './offline.js';
import { fullTime } from './run.js';
import { change, rangeText, state } from './state.js';
import { graphs, paint, ruler, tracks } from './timeline-paint.js';
import {
  frozen,
  goTo,
  holdStill,
  move,
  placeText,
  scene,
  showAll,
  zoomIn,
} from './timeline-view.js';
import { GRAPH, LANE, pick } from './timeline.js';
import { hideTooltip, showTooltip } from './tooltip.js';

/** @typedef {import('./timeline-paint.js').Scene} Scene */

const DRAG_PIXELS = 4;
const REPAIRS = new Map([
  ['unknownStart', 'Its start was not recorded, so it was at least this long'],
  ['unfinished', 'It had not ended, so it was at least this long'],
]);

/** @type {{left: number, time: number, hasMoved: boolean} | null} */
let drag = null;

/** @param {MouseEvent} event */
function across(event) {
  return Math.max(
    0,
    Math.min(1, (event.clientX - graphs.getBoundingClientRect().left) / graphs.clientWidth),
  );
}

/**
 * @param {Scene} scene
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
  return { time, slack, row, isInLane: Boolean(lane), bar: near(0) ?? near(slack) };
}

/**
 * @param {Scene} scene
 * @param {MouseEvent} event
 * @returns {string[]}
 */
function describe(scene, event) {
  const { time, row, bar } = under(scene, event);
  const { firstBucket, bucket, losses, gaps } = scene.answer;
  if (bar) {
    const noun =
      bar.kind === 'log' ? 'log line' : ['kernel', 'copy'].includes(bar.kind) ? 'record' : 'mark';
    const several = `${counted(bar.count, noun)}${bar.busy ? `, ${duration(bar.busy * 1e6)} in all` : ''}; zoom in to tell them apart`;
    const single = `${bar.kind}${bar.to > bar.from && bar.kind !== 'launch' ? `, ${duration((bar.to - bar.from) * 1e6)}` : ''}`;
    return [
      bar.name || 'Several',
      bar.count > 1 ? several : single,
      fullTime(bar.from, bucket),
      bar.tags ?? '',
      REPAIRS.get(bar.repair ?? '') ?? '',
    ];
  }
  const gap = gaps.find(([from, to]) => time >= from && time <= to);
  if (gap)
    return [
      'Not recorded, or no longer kept',
      `For ${duration((gap[1] - gap[0]) * 1e6)}`,
      fullTime(time, bucket),
    ];
  if (!row) return [fullTime(time, bucket)];
  if (row.kind === 'note' || row.kind === 'counters') return [];
  const index = Math.floor((time - firstBucket) / bucket);
  const isLossy = row.kind === 'total' && losses.some((at) => Math.abs(at - index) < 2);
  return [
    row.name,
    ...readings(row, index),
    isLossy ? 'Something was lost here' : '',
    fullTime(time, bucket),
  ];
}

/**
 * @param {import('./timeline.js').Row} row
 * @param {number} index Of a bucket.
 */
function readings({ kind, values, lows, unit = '', thread }, index) {
  const [value, least] = [values[index], lows?.[index]];
  if (thread) {
    const layers = {
      'On a CPU': thread.cpu,
      'Waiting for a CPU': thread.runnable,
      Waiting: thread.wait,
      Asleep: thread.sleep,
    };
    return Object.entries(layers).map(([word, all]) =>
      all[index] ? `${word} ${Math.min(all[index], 100)}%` : '',
    );
  }
  if (kind !== 'counter') return [`${((value ?? 0) / 100).toFixed(2)} CPUs`];
  if (typeof value !== 'number') return ['No reading'];
  return [
    (typeof least === 'number' && least < value ? `${quantity(least, unit)} to ` : '') +
      quantity(value, unit),
  ];
}

/**
 * @param {Scene} scene
 * @param {PointerEvent} event
 */
function click(scene, event) {
  const { time, slack, row, isInLane, bar } = under(scene, event);
  const [thread, index] = [
    row?.thread,
    Math.floor((time - scene.answer.firstBucket) / scene.answer.bucket),
  ];
  const isAdded = event.ctrlKey || event.metaKey || event.shiftKey;
  if (bar && thread) {
    const place = { from: bar.from, to: bar.to, tid: thread.tid };
    // An async span's work is on whichever threads poll it.
    const tid = bar.kind === 'async' || bar.kind === 'frame' ? [] : [String(thread.tid)];
    const only = bar.to > bar.from &&
      bar.kind !== 'log' && { range: rangeText(bar), process: [], tid };
    change({ ...frozen(), ...only, place: placeText(place) });
    return inspectBar(bar, place);
  }
  const isBlocked =
    thread && [thread.wait, thread.sleep, thread.runnable].some((layer) => layer[index]);
  if (isBlocked && !isInLane && !isAdded) return void inspectBlock(thread.tid, time, slack);
  closeInspector();
  if (state.range) change({ range: '', place: '' });
  else if (row) pick(row, isAdded);
}

/** @param {HTMLCanvasElement} canvas */
function listenTo(canvas) {
  canvas.onpointerdown = (event) => {
    if (!scene || event.button !== 0 || isOffline) return;
    drag = { left: event.clientX, time: under(scene, event).time, hasMoved: false };
    holdStill(true);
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
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    const ended = drag;
    drag = null;
    holdStill(false);
    if (!scene || !ended || event.type !== 'pointerup') return;
    if (ended.hasMoved && scene.range) change({ ...frozen(), range: rangeText(scene.range) });
    else click(scene, event);
  };
  canvas.onpointerleave = hideTooltip;
  canvas.onwheel = (event) => {
    const isZoom = event.ctrlKey || event.metaKey || canvas === ruler;
    const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    const sideways = event.shiftKey ? event.deltaX + event.deltaY : isSideways ? event.deltaX : 0;
    if (sideways) move(1, sideways / graphs.clientWidth);
    else if (isZoom) move(2 ** (event.deltaY / 200), 0, across(event));
    else return;
    event.preventDefault();
  };
}

export function listenToTimeline() {
  [ruler, graphs].forEach(listenTo);
  const repaint = () => void (scene && paint(scene));
  tracks.onscroll = repaint;
  const observer = new ResizeObserver(repaint);
  [tracks, byId('labels')].forEach((element) => observer.observe(element));
  byId('zoom-in').onclick = zoomIn;
  byId('zoom-out').onclick = () => move(2, 0);
  byId('zoom-all').onclick = showAll;

  const box = find('#go-to', HTMLInputElement);
  box.oninput = () => box.setCustomValidity('');
  box.onkeydown = ({ key }) => {
    if (key !== 'Enter') return;
    box.setCustomValidity(goTo(box.value));
    if (box.reportValidity()) box.blur();
  };

  const divider = byId('divider');
  divider.onpointerdown = (event) => divider.setPointerCapture(event.pointerId);
  divider.onpointermove = (event) => {
    if (!divider.hasPointerCapture(event.pointerId)) return;
    const bottom = Math.min(event.clientY, innerHeight - 160) - byId('timeline-bar').offsetHeight;
    tracks.style.setProperty(
      '--tracks',
      `${Math.max(0, bottom - tracks.getBoundingClientRect().top)}px`,
    );
  };
}
