/** Draws the timeline's ruler and graphs. */

import { colour, fill, prepare, scatter, writeInside } from './canvas.js';
import { byId, find } from './dom.js';
import { duration, moment } from './format.js';
import { state } from './state.js';
import { GRAPH, LANE, extremes } from './timeline.js';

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

/**
 * @param {Brush} brush
 * @returns {number[]} Where the ticks are.
 */
function paintRuler({ x, width, scene: { shown, range } }) {
  const context = prepare(ruler, ruler.clientHeight);
  const least = ((shown.to - shown.from) * 100) / Math.max(width, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.ceil(shown.from / step);
  const times = Array.from(
    { length: Math.ceil(width / 100) + 1 },
    (_, index) => (first + index) * step,
  );
  context.fillStyle = colour('faint');
  for (const time of times) {
    context.fillRect(Math.round(x(time)), 16, 1, 8);
    context.fillText(moment(time, step), x(time) + 4, 13);
  }
  if (range) {
    const text = duration((range.to - range.from) * 1e6);
    const [left, right] = [Math.max(0, x(range.from)), Math.min(width, x(range.to))];
    const room = Math.max(right - left, context.measureText(text).width + 10);
    context.fillStyle = colour('accent');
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
 * A bucket with no reading is a gap.
 * @param {Brush} brush
 * @param {import('./timeline.js').Row} row
 */
function paintCounter(brush, { values, top, height }) {
  const { context } = brush;
  const { least, most } = extremes(values);
  const y = (/** @type {number} */ value) =>
    top + height - 2 - ((value - least) / (most - least || 1)) * (height - 5);
  context.fillStyle = colour('counter');
  values.forEach((value, index) => {
    if (value === null) return;
    const left = bucketEdge(brush, index);
    const width = bucketEdge(brush, index + 1) - left;
    context.globalAlpha = 0.25;
    context.fillRect(left, y(value), width, y(0) - y(value));
    context.globalAlpha = 1;
    context.fillRect(left, y(value) - 0.75, width, 1.5);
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
    const left = Math.max(-2, x(from));
    const width = Math.max(kind === 'instant' ? 3 : 1, Math.min(limit + 2, x(to)) - left);
    context.fillStyle =
      kind === 'frame'
        ? fill(140, 35, 0.5)
        : fill(225 + 100 * scatter(name), name ? 70 : 15, count > 1 ? 0 : 1);
    // A bar of several spans is as tall as the share of its time that they take.
    const share = count > 1 && kind !== 'instant' ? Math.min(1, busy / (to - from)) : 1;
    const height = Math.max(2, (LANE - 2) * share);
    context.fillRect(left, top + LANE - 2 - height, width > 3 ? width - 1 : width, height);
    context.fillStyle = bad;
    if (repair)
      context.fillRect(repair === 'unfinished' ? left + width - 4 : left, top, 2, LANE - 2);
    context.fillStyle = text;
    writeInside(
      context,
      count > 1
        ? `${name || (['kernel', 'copy'].includes(kind) ? 'GPU work' : 'marks')} × ${count}`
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
