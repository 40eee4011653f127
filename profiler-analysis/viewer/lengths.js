/** The chart beside a table: each frame's length over time, or a histogram of a mark's lengths. */

import { colour, prepare } from './canvas.js';
import { byId, find } from './dom.js';
import { counted, duration } from './format.js';
import { showSpan } from './row-actions.js';
import { fullTime } from './run.js';
import { NO_MARK } from './selection.js';
import { change, parseRange, state } from './state.js';
import { frozen } from './timeline-view.js';
import { hideTooltip, showTooltip } from './tooltip.js';

/**
 * @typedef {{from: number, to: number, isSlow: boolean, id: number, tid: number}} Frame
 * @typedef {{name: string, from: number, to: number, count: number, slow: number, median: number,
 *   bars: Frame[]}} FrameTimes
 * @typedef {{edges: number[], counts: number[], median: number}} Histogram
 */
/**
 * @typedef {object} Bar Its edges and height are shares of the chart's.
 * @property {number} left
 * @property {number} right
 * @property {number} height
 * @property {string} colour
 * @property {string[]} tooltip
 */

const [HEIGHT, AXIS] = [96, 14];
const strip = byId('lengths');
const canvas = find('#lengths canvas', HTMLCanvasElement);

/** @type {Bar[]} */
let bars = [];
/** Each label under the bars, with its place across. @type {[number, string][]} */
let labels = [];
/** The height of a line across. */
let level = 0;
/** What a click or a drag from one bar to another does. @type {(first: number, last: number) => void} */
let onPick = () => {};
/** @type {[first: number, last: number] | null} */
let drag = null;

export function hideLengths() {
  strip.hidden = true;
}

/** @param {FrameTimes | null} answer */
export function showFrameTimes(answer) {
  if (!answer) return hideLengths();
  if (drag) return;
  const { name, from, to, count, slow, median } = answer;
  const longest = Math.max(...answer.bars.map((it) => it.to - it.from)) * 1e6;
  bars = answer.bars.map((it) => ({
    left: (it.from - from) / (to - from),
    right: (it.to - from) / (to - from),
    height: ((it.to - it.from) * 1e6) / longest,
    colour: it.isSlow ? 'bad' : 'counter',
    tooltip: [duration((it.to - it.from) * 1e6), fullTime(it.from, 1), 'Click for what ran in it'],
  }));
  [labels, level] = [[], median / longest];
  strip.className = '';
  onPick = (first, last) => {
    const slowest = answer.bars
      .slice(first, last + 1)
      .reduce((a, b) => (b.to - b.from > a.to - a.from ? b : a));
    showSpan(slowest.id, slowest, [name]);
  };
  show(
    `${name}: ${counted(count, 'frame')}`,
    `Median ${duration(median)}, slowest ${duration(longest)}.\n${slow} took over twice the median, in red.`,
  );
}

/**
 * @param {string} mark
 * @param {Histogram} answer
 */
export function showHistogram(mark, { edges, counts, median }) {
  if (counts.length === 0) return hideLengths();
  if (drag) return;
  const [most, picked] = [
    Math.max(...counts),
    state.mark === mark ? parseRange(state.lengths) : null,
  ];
  const edge = (/** @type {number} */ at) => edges[at] ?? 0;
  const isPicked = (/** @type {number} */ at) =>
    picked && edge(at) >= picked.from && edge(at) < picked.to;
  const pickedCount = counts.reduce((sum, count, at) => sum + (isPicked(at) ? count : 0), 0);
  bars = counts.map((count, at) => ({
    left: at / counts.length,
    right: (at + 1) / counts.length,
    // One slow call must show beside thousands of quick ones.
    height: Math.sqrt(count / most),
    colour: isPicked(at) ? 'accent' : 'counter',
    tooltip: [counted(count, 'call'), `${duration(edge(at))} to ${duration(edge(at + 1))}`],
  }));
  const every = Math.ceil(counts.length / 6);
  labels = counts.flatMap((_, at) =>
    at % every === 0 ? [[at / counts.length, duration(edge(at))]] : [],
  );
  level = 0;
  strip.className = 'histogram';
  onPick = (first, last) =>
    change({
      view: 'flame',
      ...frozen(true),
      ...NO_MARK,
      mark,
      lengths: `${edge(first)}_${edge(last + 1)}`,
      zoom: '',
      search: '',
    });
  show(
    `${mark}: ${counted(
      counts.reduce((a, b) => a + b),
      'call',
    )}`,
    `Median ${duration(median)}.\n${picked ? `${counted(pickedCount, 'is', 'are')} picked.` : 'Drag for what ran in some of them.'}`,
  );
}

/**
 * @param {string} title
 * @param {string} words
 */
function show(title, words) {
  strip.hidden = false;
  [find('#lengths strong', HTMLElement).textContent, find('#lengths p', HTMLElement).textContent] =
    [title, words];
  paint();
}

function paint() {
  if (strip.hidden) return;
  const context = prepare(canvas, HEIGHT);
  const [width, bottom] = [canvas.clientWidth, HEIGHT - (labels.length > 0 ? AXIS : 1)];
  const colours = Object.fromEntries(
    ['bad', 'counter', 'accent'].map((name) => [name, colour(name)]),
  );
  const isDragged = (/** @type {number} */ at) =>
    drag && at >= Math.min(...drag) && at <= Math.max(...drag);
  bars.forEach((bar, at) => {
    const [wide, tall] = [
      (bar.right - bar.left) * width,
      bar.height && Math.max(2, bar.height * (bottom - 4)),
    ];
    context.fillStyle = colour('picked');
    if (isDragged(at)) context.fillRect(bar.left * width, 0, wide + 1, bottom);
    context.fillStyle = colours[bar.colour] ?? '';
    context.fillRect(
      bar.left * width,
      bottom - tall,
      wide > 3 ? wide - 1 : Math.max(wide, bar.colour === 'bad' ? 2 : 1),
      tall,
    );
  });
  context.fillStyle = colour('faint');
  context.fillRect(0, Math.round(bottom - level * (bottom - 4)), width, 1);
  for (const [left, text] of labels) {
    context.fillRect(left * width, bottom, 1, AXIS);
    context.fillText(text, left * width + 4, bottom + AXIS / 2 + 1);
  }
}

/** The tallest bar near the pointer, so that a thin one can be hit. @param {MouseEvent} event */
function barAt({ clientX }) {
  const { left, width } = canvas.getBoundingClientRect();
  const across = Math.min(1, Math.max(0, (clientX - left) / width));
  const slack = (/** @type {Bar} */ bar) => ((bar.right - bar.left) * width < 4 ? 3 / width : 0);
  const near = bars.filter(
    (bar) => across >= bar.left - slack(bar) && across <= bar.right + slack(bar),
  );
  return near.length > 0 ? bars.indexOf(near.reduce((a, b) => (b.height > a.height ? b : a))) : -1;
}

canvas.onpointerdown = (event) => {
  const at = barAt(event);
  if (event.button !== 0 || at < 0) return;
  drag = [at, at];
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  const at = barAt(event);
  showTooltip(event, bars[at]?.tooltip ?? []);
  if (!drag || at < 0) return;
  drag[1] = at;
  paint();
};
canvas.onpointerup = () => {
  const ended = drag;
  drag = null;
  if (ended) onPick(Math.min(...ended), Math.max(...ended));
};
canvas.onpointercancel = () => (drag = null);
canvas.onpointerleave = hideTooltip;
new ResizeObserver(paint).observe(strip);
