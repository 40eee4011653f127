/** What each view asks rprof, and the panel that shows the answer. */

import { showDetail } from './actions.js';
import { Channel, NoAnswer } from './api.js';
import { TreePanel } from './call-tree.js';
import { showChart, stepThroughChart } from './chart.js';
import { showBasis, viewsOf } from './controls.js';
import { byId } from './dom.js';
import { whyEmpty } from './empty.js';
import { layOutSoon, showFlame, stepThroughFlame } from './flame.js';
import { amount, counted, percent } from './format.js';
import { hideLengths, showFrameTimes, showHistogram } from './lengths.js';
import { showSource, stepThroughSource } from './listing.js';
import { link, matchesIn } from './nodes.js';
import { isOffline } from './offline.js';
import { showMatches } from './search.js';
import { baseline, events, frames, timesOf, weightOf } from './selection.js';
import { state } from './state.js';
import { selectedRow, showTable, stepThroughTable } from './table.js';

/** @typedef {import('./api.js').Status} Status */
/** @typedef {import('./api.js').Parameters} Parameters */
/** @typedef {[route: string, Parameters, show: (answer: any, isRefresh: boolean) => void]} Question */

const PANELS = ['flame', 'tree', 'callers', 'callees', 'table', 'source', 'chart', 'empty'];
const CHOOSE =
  'Choose a function in the flame graph, the call tree or the list of functions first.';

const callTree = new TreePanel(byId('tree'), 'Function', 't');
const callers = new TreePanel(byId('callers'), 'Callers', 'u');
const callees = new TreePanel(byId('callees'), 'Callees', 'd');
/** For the panel, and for what goes beside or above it. */
const channels = [new Channel(), new Channel()];

/** @param {string[]} ids */
function open(...ids) {
  for (const panel of PANELS) byId(panel).hidden = !ids.includes(panel);
}

/** @param {string} why */
export function showEmpty(why) {
  open('empty');
  byId('empty').textContent = why;
  showMatches('');
  showDetail(null);
}

/**
 * @param {Status} status
 * @param {string} view
 * @param {import('./nodes.js').TreeAnswer} answer
 * @param {boolean} isRefresh
 */
function showTree(status, view, answer, isRefresh) {
  if (answer.nodes.length === 0 || (view === 'flame' && answer.total === 0))
    return showEmpty(whyEmpty(status, view, answer.basis));
  const isCallers = view === 'callers';
  const tree = link(answer, isCallers || state.inverted !== '', isCallers ? state.of : state.by);
  const rows = isCallers ? callers : callTree;
  open(view, isCallers ? 'callees' : '');
  if (view === 'flame') showFlame(tree);
  else rows.show(tree, isRefresh);
  const matched =
    answer.matched ?? matchesIn(tree, false).reduce((sum, node) => sum + node.total, 0);
  const share = `${isOffline ? 'At least ' : ''}${percent(matched, answer.whole)} matches (${amount(matched, answer.unit)})`;
  const step = view === 'flame' ? stepThroughFlame : (/** @type {number} */ by) => rows.step(by);
  showMatches(matched > 0 ? share : 'No match', matched > 0 ? step : null, answer.matchCount);
}

/**
 * @param {number} count
 * @param {string} noun
 * @param {import('./search.js').Step} step
 */
function showCount(count, noun, step) {
  showMatches(count > 0 ? counted(count, `matching ${noun}`) : 'No match', count > 0 ? step : null);
}

/**
 * The first is the panel's own.
 * @param {Status} status
 * @param {string} view
 * @returns {Question[]}
 */
function questionsOf(status, view) {
  const { search, zoom, threads, sort, ascending, asm } = state;
  const common = { ...events(status), ...frames(status), weight: weightOf(status) };
  const chosen = { function: state.function, by: state.function ? state.of : 'function' };
  const width = String(Math.ceil(byId('graphs').clientWidth));
  /** @type {Question[2]} */
  const asTree = (answer, isRefresh) => showTree(status, view, answer, isRefresh);
  if (view === 'flame' || view === 'tree') {
    /** @type {Parameters} */
    const detail = view === 'flame' ? { zoom } : { open: callTree.openIds() };
    return [
      [
        state.inverted ? 'inverted' : 'tree',
        { ...common, ...baseline(status), ...detail, by: state.by, threads, search },
        asTree,
      ],
    ];
  }
  if (view === 'callers') {
    /** @type {Question[2]} */
    const asCallees = (answer, isRefresh) => callees.show(link(answer, false, state.of), isRefresh);
    return [
      ['callers', { ...common, ...chosen, search, open: callers.openIds() }, asTree],
      ['callees', { ...common, ...chosen, search, open: callees.openIds() }, asCallees],
    ];
  }
  if (view === 'source' && state.of === 'function')
    return [
      [
        view,
        { ...common, ...chosen, asm, search },
        (answer) => (open(view), showCount(showSource(answer), 'row', stepThroughSource)),
      ],
    ];
  if (view === 'chart') {
    /** @type {Question[2]} */
    const asChart = (answer) => {
      if (answer.threads.length === 0) return showEmpty(whyEmpty(status, view, answer.basis));
      open(view);
      showCount(showChart(answer), 'run', stepThroughChart);
    };
    return [[view, { ...common, thread: state.thread, width, search }, asChart]];
  }
  // A group has no one source, so it gets the lines of all its functions.
  const route = view === 'source' ? 'lines' : view;
  /** @type {Question[2]} */
  const asTable = (answer, isRefresh) => {
    open('table');
    const count = showTable(answer, isRefresh);
    if (count === 0)
      showEmpty(
        search ? `Nothing here matches “${search}”.` : whyEmpty(status, view, answer.basis),
      );
    else showCount(count + (isOffline ? 0 : answer.more), 'row', stepThroughTable);
  };
  const subject = route === 'lines' ? chosen : { by: view === 'flat' ? state.by : 'function' };
  return [
    [route, { ...common, ...subject, sort, ascending, search }, asTable],
    ...lengthsFor(view, common, width),
  ];
}

/**
 * @param {string} view
 * @param {Parameters} common
 * @param {string} width
 * @returns {Question[]}
 */
function lengthsFor(view, common, width) {
  if (isOffline) return [];
  const name = String(selectedRow()?.cells.name ?? '');
  if (view === 'frames') return [['frame-times', { ...common, name, width }, showFrameTimes]];
  const mark = name || state.mark;
  if (!['marks', 'spans'].includes(view) || !mark || (view === 'spans' && !state.mark)) return [];
  // The bars that are not picked stay, so that others can be.
  const unpicked = {
    ...common,
    minLength: '',
    maxLength: '',
    name: view === 'spans' ? state.mark : mark,
  };
  return [['histogram', unpicked, (answer) => showHistogram(unpicked.name, answer)]];
}

/**
 * @param {Status} status
 * @param {string} trouble Why rprof cannot be asked, if it cannot.
 */
export function refreshPanel(status, trouble) {
  const view = viewsOf(status).some(([name]) => name === state.view) ? state.view : 'flame';
  const lacksFunction = ['callers', 'source'].includes(view) && !state.function;
  const questions = lacksFunction ? [] : questionsOf(status, view);
  const [first, second] = questions;
  const isCurrent = Boolean(first && channels[0]?.hasAnswered(first[0], first[1]));
  byId('panels').ariaBusy = String(!isCurrent && !lacksFunction && !trouble);
  if (!second) channels[1]?.forget();
  if (!second || view === 'callers') hideLengths();
  if (lacksFunction || (trouble && !isCurrent)) {
    // What is on the screen belongs to another selection.
    channels.forEach((channel) => channel.forget());
    hideLengths();
    showBasis(null);
    showEmpty(lacksFunction ? CHOOSE : 'This cannot be shown until rprof answers again.');
  }
  if (trouble) return null;
  const [asked, version] = [[state.view, state.inverted].join(), `${view} ${timesOf(status)[1]}`];
  const pending = questions.map(([route, parameters, show], at) =>
    channels[at]?.want(route, parameters, version, (answer, isRefresh) => {
      if (asked !== [state.view, state.inverted].join()) return channels[at]?.forget();
      if (at > 0) return answer instanceof NoAnswer ? hideLengths() : show(answer, isRefresh);
      byId('panels').ariaBusy = 'false';
      // Selected text holds back a refresh of its panel, and must not hold back another answer.
      const text = getSelection();
      if (!isRefresh && text && byId('panels').contains(text.anchorNode)) text.removeAllRanges();
      showBasis(answer.basis ?? null, answer.isCut);
      if (answer instanceof NoAnswer) showEmpty(answer.message);
      else show(answer, isRefresh);
    }),
  );
  return Promise.all(pending);
}

// A double click on a row is a command. The word that it would select would freeze a live table.
for (const id of ['table', 'tree', 'callers', 'callees'])
  byId(id).onmousedown = (event) => void (event.detail > 1 && event.preventDefault());

/** Follows the state at once, with the nodes at hand. */
export function redrawPanels() {
  layOutSoon();
  [callTree, callers, callees].forEach((panel) => panel.redraw());
}
