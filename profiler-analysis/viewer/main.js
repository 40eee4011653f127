/** Keeps in touch with rprof, and refreshes the page when the run or the state changes. */

import { Channel, NoAnswer, Refused, ask } from './api.js';
import { showControls, showTheme } from './controls.js';
import { byId } from './dom.js';
import { closeInspector } from './inspector.js';
import { listenToKeys } from './keys.js';
import { showNotice } from './notices.js';
import { isOffline } from './offline.js';
import { redrawPanels, refreshPanel, showEmpty } from './panels.js';
import { offerProbes } from './probes.js';
import { clockTime, setStatus, status } from './run.js';
import { timesOf } from './selection.js';
import { enterRun, onChange, parseRange, state } from './state.js';
import { listenToTimeline } from './timeline-input.js';
import { redrawTimeline, showTimeline } from './timeline-view.js';
import { wantedRows } from './timeline.js';
import { hideTooltip } from './tooltip.js';

/** @typedef {import('./api.js').Status} Status */

const LIVE_PAUSE = 60;
const LONGEST_PAUSE = 2000;
const RETRY_PAUSE = 1000;
/** After this long without an answer, or without new samples, a run is no longer called live. */
const PATIENCE = 3000;
const HOLD_RENEWAL = 20_000;
const BUCKET_PIXELS = 2;

let trouble = '';
let lastAdvance = performance.now();
const timelineChannel = new Channel();
const page = Math.random().toString(36).slice(2);
/** One for each range that rprof is asked to keep beyond its window. */
const holds = { shown: new Channel(), range: new Channel(), baseline: new Channel() };

/** @param {Status} status */
function refreshTimeline(status) {
  if (!status.hasTimes) return null;
  const [times, version] = timesOf(status, parseRange(state.shown));
  const buckets = String(Math.ceil(byId('graphs').clientWidth / BUCKET_PIXELS));
  const parameters = { ...times, buckets, ...wantedRows() };
  return timelineChannel.want('timeline', parameters, version, (answer) => {
    if (!(answer instanceof NoAnswer)) showTimeline(answer);
  });
}

function renewHolds() {
  if (!status?.isLive || !status.window) return;
  for (const key of /** @type {const} */ (['shown', 'range', 'baseline'])) {
    const range = parseRange(state[key]);
    const version = range ? `${status.run} ${Math.floor(performance.now() / HOLD_RENEWAL)}` : '';
    void holds[key].want(
      'hold',
      { page: page + key, ...(range && timesOf(status, range)[0]) },
      version,
      () => {},
    );
  }
}

async function refresh() {
  if (!status) return;
  const panel = refreshPanel(status, trouble);
  const isStalled = Boolean(status.window) && performance.now() - lastAdvance > PATIENCE;
  showControls(status, trouble, isStalled);
  if (trouble) return;
  renewHolds();
  await Promise.all([refreshTimeline(status), panel]);
}

/** @param {Status} next */
function notice(next) {
  const isNewRun = status !== null && status.to > 0 && status.run !== next.run;
  if (next.to !== status?.to) lastAdvance = performance.now();
  setStatus(next);
  if (isNewRun) {
    closeInspector();
    showNotice(
      `rprof was restarted${next.unixOrigin ? ` at ${clockTime(0, 1000)}` : ''}. This is its new run.`,
    );
  }
  if (next.to > 0) enterRun(next.run);
}

async function poll() {
  const started = performance.now();
  const impatience = setTimeout(() => {
    trouble = 'rprof does not answer: it is busy, or stopped';
    void refresh();
  }, PATIENCE);
  try {
    /** @type {Status} */
    const next = await ask('status');
    trouble = '';
    notice(next);
    await offerProbes(next);
  } catch (error) {
    trouble =
      error instanceof Refused
        ? 'Another run is at this address: open the URL that it printed'
        : 'Disconnected; trying again';
    if (!status) showEmpty(trouble);
  }
  // A stopped rprof leaves these questions unanswered too, so the timer runs on through them.
  await refresh().catch(reportError);
  clearTimeout(impatience);
  if (isOffline) return;
  // On a large machine, answers take longer, and the page asks less often so as not to load it.
  const pause = Math.min(Math.max(LIVE_PAUSE, (performance.now() - started) / 2), LONGEST_PAUSE);
  await new Promise((resume) =>
    setTimeout(resume, status?.isLive && status.window && !trouble ? pause : RETRY_PAUSE),
  );
  // A tab in the background gets no frames.
  requestAnimationFrame(poll);
}

onChange(() => {
  showTheme();
  hideTooltip();
  void refresh();
  redrawTimeline();
  redrawPanels();
});
addEventListener('resize', () => void refresh());
addEventListener('popstate', closeInspector);
setInterval(renewHolds, HOLD_RENEWAL);
showTheme();
listenToKeys();
listenToTimeline();
void poll();
