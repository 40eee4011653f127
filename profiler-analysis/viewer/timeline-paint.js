/** Draws the timeline's ruler and graphs. */

import { colour, fill, prepare, scatter, writeInside } from './canvas.js';
import { byId, find } from './dom.js';
import { duration } from './format.js';
import { status, timeText, usesClock } from './run.js';
import { parseRange, state } from './state.js';
import { GRAPH, LANE, extremes, placedTid } from './timeline.js';

/**
 * @typedef {object} Scene
 * @property {import('./timeline.js').TimelineAnswer} answer
 * @property {import('./timeline.js').Row[]} rows
 * @property {import('./state.js').Range} shown
 * @property {import('./state.js').Range | null} range
 */

/**
 * @typedef {{context: CanvasRenderingContext2D, x: (time: number) => number, width: number, scene:
 *   Scene}} Brush
 */

/** The steps between ticks by the clock, from ten seconds up, in seconds. */
const CLOCK_STEPS = [10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const DAY = 86_400_000;

export const ruler = find('#ruler', HTMLCanvasElement);
export const graphs = find('#graphs', HTMLCanvasElement);
export const tracks = byId('tracks');

/** @param {Scene} scene */
export function paint(scene) {
  const { rows, shown, range } = scene;
  const height = Math.min(tracks.clientHeight, byId('labels').clientHeight);
  const context = prepare(graphs, height);
  const width = graphs.clientWidth;
  const x = (/** @type {number} */ time) => ((time - shown.from) / (shown.to - shown.from)) * width;
  const brush = { context, x, width, scene };
  const ticks = paintRuler(brush);

  context.translate(0, -tracks.scrollTop);
  context.fillStyle = colour('grid');
  ticks.forEach((left) => context.fillRect(left, tracks.scrollTop, 1, height));
  const hasPicks = state.process.length + state.tid.length > 0;
  for (const row of rows.filter(
    (row) => row.top + row.height > tracks.scrollTop && row.top < tracks.scrollTop + height,
  )) {
    context.fillStyle = colour('grid');
    context.fillRect(0, row.top + row.height - 1, width, 1);
    context.globalAlpha = hasPicks && !row.isPicked && (row.process || row.thread) ? 0.35 : 1;
    if (row.kind === 'counter') paintCounter(brush, row);
    else paintActivity(brush, row);
    row.thread?.lanes.forEach((bars, lane) =>
      paintBars(brush, bars, row.top + GRAPH + lane * LANE),
    );
    context.globalAlpha = 1;
  }
  context.fillStyle = colour('bad');
  for (const bucket of scene.answer.losses) context.fillRect(bucketEdge(brush, bucket), 0, 3, 34);
  paintLinks(brush);
  paintGaps(brush, height);
  paintPlace(brush, height);
  if (!range) return;
  const [left, right] = [x(range.from), x(range.to)];
  context.fillStyle = colour('page');
  context.globalAlpha = 0.6;
  context.fillRect(0, tracks.scrollTop, Math.max(0, left), height);
  context.fillRect(right, tracks.scrollTop, Math.max(0, width - right), height);
  context.globalAlpha = 1;
  context.fillStyle = colour('accent');
  [left, right].forEach((edge) => context.fillRect(Math.round(edge), tracks.scrollTop, 1, height));
}

/** The first round number of milliseconds from `least` on. @param {number} least */
function tickStep(least) {
  if (usesClock() && least > 5000)
    return (
      CLOCK_STEPS.map((it) => 1000 * it).find((it) => it >= least) ?? DAY * Math.ceil(least / DAY)
    );
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * Hatches the times of which nothing is known, which would look like an idle machine.
 * @param {Brush} brush
 * @param {number} height
 */
function paintGaps({ context, x, width, scene }, height) {
  for (const [from, to] of scene.answer.gaps) {
    const [left, right, top] = [Math.max(0, x(from)), Math.min(width, x(to)), tracks.scrollTop];
    context.save();
    context.beginPath();
    context.rect(left, top, Math.max(2, right - left), height);
    context.clip();
    context.fillStyle = colour('bar');
    context.fill();
    context.beginPath();
    for (let start = left - height; start < right; start += 8) {
      context.moveTo(start, top + height);
      context.lineTo(start + height, top);
    }
    context.strokeStyle = colour('line');
    context.stroke();
    context.fillStyle = colour('text');
    writeInside(
      context,
      status?.window ? 'No longer kept' : 'Not recorded',
      left,
      top + 17,
      right - left,
    );
    context.restore();
  }
}

/**
 * @param {Brush} brush
 * @param {number} height
 */
function paintPlace({ context, x, scene }, height) {
  if (!state.place) return;
  const [from = 0, to = 0] = state.place.split('_').map(Number);
  const row = scene.rows.find(({ thread }) => String(thread?.tid) === placedTid());
  context.fillStyle = context.strokeStyle = colour('accent');
  context.globalAlpha = 0.25;
  context.fillRect(x(from), tracks.scrollTop, Math.max(2, x(to) - x(from)), height);
  context.globalAlpha = 1;
  context.lineWidth = 2;
  if (row) context.strokeRect(x(from) - 2, row.top + 1, x(to) - x(from) + 4, row.height - 3);
  context.lineWidth = 1;
}

/**
 * @param {Brush} brush
 * @returns {number[]} Where the ticks are.
 */
function paintRuler({ x, width, scene: { shown, range } }) {
  const context = prepare(ruler, ruler.clientHeight);
  const spacing = Math.max(
    100,
    context.measureText(timeText(shown.to, (shown.to - shown.from) / 10)).width + 24,
  );
  const step = tickStep(((shown.to - shown.from) * spacing) / Math.max(width, 1));
  const origin = usesClock() ? (status?.unixOrigin ?? 0) : 0;
  // Ticks lie on the round times of the browser's zone.
  const offset = origin && (origin - 60_000 * new Date(origin).getTimezoneOffset()) % step;
  const first = Math.ceil((shown.from + offset) / step);
  const times = Array.from(
    { length: Math.ceil(width / spacing) + 1 },
    (_, index) => (first + index) * step - offset,
  );
  context.fillStyle = colour('faint');
  for (const time of times) {
    context.fillRect(Math.round(x(time)), 16, 1, 8);
    const text = timeText(time, step);
    if (x(time) + 4 + context.measureText(text).width <= width)
      context.fillText(text, x(time) + 4, 13);
  }
  const baseline = parseRange(state.baseline);
  if (baseline) {
    const [left, room] = [x(baseline.from), x(baseline.to) - x(baseline.from)];
    context.fillRect(left, 4, Math.max(1, room), 20);
    context.fillStyle = colour('page');
    writeInside(context, 'Baseline', left, 14, room);
  }
  if (range && (range.from >= shown.from || range.to <= shown.to)) {
    const text = duration((range.to - range.from) * 1e6);
    const [left, right] = [Math.max(0, x(range.from)), Math.min(width, x(range.to))];
    const room = context.measureText(text).width + 10;
    context.fillStyle = colour('accent');
    context.fillRect(left, 20, right - left, 4);
    context.fillRect((left + right - room) / 2, 4, room, 20);
    context.fillStyle = colour('page');
    context.textAlign = 'center';
    context.fillText(text, (left + right) / 2, 14);
  }
  return times.map((time) => Math.round(x(time)));
}

/**
 * On a pixel of the screen, so that neighbours leave no seam.
 * @param {Brush} brush
 * @param {number} index
 */
function bucketEdge({ x, scene: { answer } }, index) {
  return (
    Math.round(x(answer.firstBucket + index * answer.bucket) * devicePixelRatio) / devicePixelRatio
  );
}

/**
 * CPU time from the bottom, and above it waiting and sleep.
 * @param {Brush} brush
 * @param {import('./timeline.js').Row} row
 */
function paintActivity(brush, { values, thread, top, height }) {
  const bottom = top + (thread ? GRAPH : height) - 1;
  const room = bottom - top - 2;
  const scale = room / (thread ? 100 : Math.max(100, extremes(values).most));
  /** @type {number[]} */
  const stacked = [];
  for (const [name, layer] of Object.entries({
    cpu: values,
    runnable: thread?.runnable,
    wait: thread?.wait,
    sleep: thread?.sleep,
  })) {
    brush.context.fillStyle = colour(name);
    layer?.forEach((value, index) => {
      if (!value) return;
      const [left, below] = [bucketEdge(brush, index), stacked[index] ?? 0];
      const above = (stacked[index] = Math.min(room, below + Math.max(1, value * scale)));
      brush.context.fillRect(
        left,
        bottom - above,
        bucketEdge(brush, index + 1) - left,
        above - below,
      );
    });
  }
}

/**
 * A bucket with no reading is a gap. One with several is solid from the least to the most.
 * @param {Brush} brush
 * @param {import('./timeline.js').Row} row
 */
function paintCounter(brush, { values, lows = [], top, height }) {
  const { context } = brush;
  const { least, most } = extremes([...values, ...lows]);
  const y = (/** @type {number} */ value) =>
    top + height - 2 - ((value - least) / (most - least || 1)) * (height - 5);
  context.fillStyle = colour('counter');
  values.forEach((value, index) => {
    if (value === null) return;
    const left = bucketEdge(brush, index);
    const width = bucketEdge(brush, index + 1) - left;
    context.globalAlpha = 0.25;
    const low = y(lows[index] ?? value);
    context.fillRect(left, low, width, y(0) - low);
    context.globalAlpha = 1;
    context.fillRect(left, y(value) - 0.75, width, low - y(value) + 1.5);
  });
}

/**
 * @param {Brush} brush
 * @param {import('./timeline.js').Bar[]} bars
 * @param {number} top
 */
function paintBars({ context, x, width: limit }, bars, top) {
  const [text, bad] = [colour('text'), colour('bad')];
  for (const { from, to, name, kind, count, busy, repair } of bars) {
    const [left, isMoment] = [Math.max(-2, x(from)), kind === 'instant' || kind === 'log'];
    const width = Math.max(isMoment ? 3 : 1, Math.min(limit + 2, x(to)) - left);
    context.fillStyle =
      kind === 'frame'
        ? fill(140, 35, 0.5)
        : kind === 'log'
          ? colour('faint')
          : fill(225 + 100 * scatter(name), name ? 70 : 15, count > 1 ? 0 : 1);
    // A bar of several spans is as tall as the share of its time that they take.
    const share = count > 1 && !isMoment ? Math.min(1, busy / (to - from)) : 1;
    const height = Math.max(2, (LANE - 2) * share);
    context.fillRect(left, top + LANE - 2 - height, width > 3 ? width - 1 : width, height);
    context.fillStyle = bad;
    if (repair)
      context.fillRect(repair === 'unfinished' ? left + width - 4 : left, top, 2, LANE - 2);
    context.fillStyle = text;
    writeInside(
      context,
      count > 1
        ? `${name || (['kernel', 'copy'].includes(kind) ? 'GPU work' : kind === 'log' ? 'lines' : 'marks')} × ${count}`
        : name,
      left,
      top + LANE / 2 - 0.5,
      width,
    );
  }
}

/** @param {Brush} brush */
function paintLinks({ context, x, scene: { answer, rows } }) {
  const tops = new Map(rows.map((row) => [row.thread?.track, row.top]));
  const y = (/** @type {import('./timeline.js').LinkEnd} */ [track, lane]) =>
    (tops.get(track) ?? NaN) + GRAPH + (lane + 0.45) * LANE;
  context.strokeStyle = context.fillStyle = colour('accent');
  context.globalAlpha = (answer.links?.length ?? 0) > 40 ? 0.35 : 0.8;
  for (const [from, to] of (answer.links ?? []).filter(([from, to]) => y(from) + y(to))) {
    const [start, end] = [x(from[2]), x(to[2])];
    context.beginPath();
    context.moveTo(start, y(from));
    context.bezierCurveTo((start + end) / 2, y(from), (start + end) / 2, y(to), end, y(to));
    context.stroke();
    context.beginPath();
    context.arc(end, y(to), 2.2, 0, 2 * Math.PI);
    context.fill();
  }
  context.globalAlpha = 1;
}
