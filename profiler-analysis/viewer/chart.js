/** The stack chart: one thread's calls in the order of time, under the timeline's own columns. */

import { openMenu, select, showDetail } from './actions.js';
import { colour, fill, prepare, writeInside } from './canvas.js';
import { byId, find, make } from './dom.js';
import { labelFor } from './flame.js';
import { counted, duration } from './format.js';
import { colourOfKind, isMatch, legend, subjectOf } from './nodes.js';
import { fullTime, timeText } from './run.js';
import { nextMatch } from './search.js';
import { change, rangeText } from './state.js';
import { frozen } from './timeline-view.js';
import { hideTooltip, showTooltip } from './tooltip.js';

/**
 * @typedef {object} ChartAnswer
 * @property {import('./api.js').Basis} basis
 * @property {[tid: number, name: string][]} threads
 * @property {number | null} tid
 * @property {number} from
 * @property {number} to
 * @property {[name: string, kind: string, module: string | null, short: string | null, unique: string][]} labels
 * @property {[depth: number, from: number, to: number, label: number, blocked: number][]} boxes
 * @property {number} tooNarrow
 * @property {number | null} cutAt
 */
/** @typedef {import('./nodes.js').Frame & {short: string | null, depth: number, from: number, to: number}} Box */

const ROW = 18;
const panel = byId('chart');
const extent = find('#chart > div', HTMLDivElement);
const canvas = find('#chart canvas', HTMLCanvasElement);
const threads = find('#chart-thread', HTMLSelectElement);

let range = { from: 0, to: 1 };
/** In the order of their starts. @type {Box[]} */
let boxes = [];
/** @type {Box | undefined} */
let selected;

/**
 * @param {ChartAnswer} answer
 * @returns {number} How many boxes match the search.
 */
export function showChart(answer) {
  range = answer;
  boxes = answer.boxes.map(([depth, from, to, label, blocked]) => {
    const [name, kind, module, short, unique] = answer.labels[label] ?? ['', '', null, null, ''];
    return {
      name,
      kind,
      module,
      short,
      unique,
      depth,
      from,
      to,
      blocked,
      total: (to - from) * 1e6,
    };
  });
  boxes.sort((a, b) => a.from - b.from || a.depth - b.depth);
  selected = boxes.find((it) => it.depth === selected?.depth && it.from === selected.from);
  // Touching a list that is open would close it.
  if (document.activeElement !== threads) {
    threads.replaceChildren(
      ...answer.threads.map(([tid, name]) => make('option', { value: String(tid) }, name)),
    );
    threads.value = String(answer.tid);
  }
  const step = (range.to - range.from) / 100;
  byId('chart-notes').textContent = [
    `From ${timeText(range.from, step)} to ${timeText(range.to, step)}. A box is a run of samples, and may be several calls.`,
    answer.tooNarrow > 0
      ? `${counted(answer.tooNarrow, 'box is', 'boxes are')} narrower than a pixel, so only some are drawn: zoom in for them all.`
      : '',
    answer.cutAt ? `Only the outermost ${answer.cutAt} frames are drawn.` : '',
  ].join('\n');
  const depth = boxes.reduce((most, box) => Math.max(most, box.depth + 1), 0);
  extent.style.height = `${Math.max(depth * ROW, panel.clientHeight)}px`;
  paint();
  describeSelected();
  return boxes.filter(isMatch).length;
}

/** @param {number} time */
function x(time) {
  return ((time - range.from) / (range.to - range.from)) * canvas.clientWidth;
}

function paint() {
  if (panel.hidden) return;
  const [context, text] = [prepare(canvas, panel.clientHeight), colour('text')];
  context.translate(0, -panel.scrollTop);
  for (const box of boxes.toSorted((a, b) => b.total - a.total)) {
    const [top, left] = [box.depth * ROW, Math.max(0, x(box.from))];
    if (top + ROW < panel.scrollTop || top > panel.scrollTop + panel.clientHeight) continue;
    const width = Math.min(canvas.clientWidth, x(box.to)) - left;
    context.fillStyle = isMatch(box) ? fill(312, 95, 1) : colourOfKind(box, width < 3);
    context.fillRect(left, top, width > 2 ? width - 1 : width, ROW - 1);
    context.fillStyle = context.strokeStyle = text;
    if (width >= 24)
      writeInside(context, labelFor(context, box, width), left, top + ROW / 2, width);
    if (box === selected) context.strokeRect(left + 0.5, top + 0.5, width - 2, ROW - 2);
  }
}

/** @param {Box} box */
function subject(box) {
  const facts = [
    duration(box.total),
    box.blocked ? `Blocked ${duration(box.blocked)}` : '',
    fullTime(box.from, 1),
    box.module ?? '',
  ];
  /** @type {import('./actions.js').Action} */
  const zoom = [
    'Zoom in on it',
    () => change({ ...frozen(), range: rangeText(box), thread: threads.value }),
  ];
  return { ...subjectOf(box, 'function', facts.filter(Boolean)), actions: [zoom] };
}

function describeSelected() {
  showDetail(selected ? subject(selected) : null, legend(boxes));
}

/** @param {Box | undefined} box */
function choose(box) {
  selected = box;
  if (box) select(subject(box));
  paint();
  describeSelected();
}

/**
 * @param {number} step
 * @returns {[index: number, count: number]}
 */
export function stepThroughChart(step) {
  const matches = boxes.filter(isMatch);
  const last = matches.findIndex((box) => box === selected);
  const index = nextMatch(last, step, matches.length);
  panel.scrollTop = (matches[index]?.depth ?? 0) * ROW - panel.clientHeight / 2;
  choose(matches[index]);
  return [index, matches.length];
}

/** @param {MouseEvent} event */
function boxAt({ offsetX, offsetY }) {
  const depth = Math.floor((offsetY + panel.scrollTop) / ROW);
  return boxes.find((box) => box.depth === depth && x(box.from) <= offsetX && offsetX < x(box.to));
}

canvas.onpointermove = (event) => {
  const box = boxAt(event);
  showTooltip(event, box ? [box.name, ...(subject(box).facts ?? [])] : []);
};
canvas.onpointerleave = hideTooltip;
canvas.onclick = (event) => {
  choose(boxAt(event));
  if (selected && event.detail === 2) subject(selected).actions[0]?.[1]();
};
canvas.oncontextmenu = (event) => {
  choose(boxAt(event));
  if (selected) openMenu(event, subject(selected));
};
threads.onchange = () => change({ thread: threads.value });
panel.onscroll = paint;
new ResizeObserver(paint).observe(panel);
