/** Says why a view has nothing, and what would give it something. */

import { isOffline } from './offline.js';
import { isNarrowed, selectedRange, weightOf } from './selection.js';
import { state } from './state.js';

/** What the tables list that are not made of samples. @type {Record<string, string>} */
const LISTED = {
  marks: 'marks',
  spans: 'spans',
  frames: 'frames',
  kernels: 'kernels or copies',
  probes: 'hits of probes',
  exceptions: 'exceptions',
  throws: 'throws',
  logs: 'log lines',
  counters: 'readings of counters',
  waits: 'waits',
  'wait-paths': 'waits',
};

/**
 * @param {import('./api.js').Status} status
 * @param {string} view
 * @param {import('./api.js').Basis} basis
 */
export function whyEmpty(status, view, { weights, hasIdle }) {
  if (status.isLive && status.to < 1000) return 'Waiting for the first samples…';
  const where = isNarrowed()
    ? 'in this selection'
    : selectedRange() || status.window
      ? 'in this time'
      : 'in this profile';
  const widen = isNarrowed() ? ' Escape widens it.' : '';
  const idle = hasIdle
    ? ` Threads that were idle throughout are hidden: ${isOffline ? 'export with --idle' : 'tick “Idle threads”'} to see them.`
    : '';
  if (LISTED[view]) {
    const isOfWaits = LISTED[view] === 'waits';
    return `There are no ${LISTED[view]} ${where}.${isOfWaits ? ` Timed sleep is no wait.${idle}` : ''}${widen}`;
  }
  const title = (/** @type {string} */ wanted) =>
    status.weights.find(({ name }) => name === wanted)?.title;
  const [other] = weights.filter((name) => name !== weightOf(status));
  if (other)
    return `There is no ${title(weightOf(status))} ${where}, but there is ${title(other)}: choose that in the menu.`;
  if (idle) return `Nothing ran ${where}.${idle}`;
  if (state.transform.length > 0)
    return 'No stack is left after the transforms. Escape undoes the last of them.';
  if (status.hasOffCpu || !status.hasTimes) return `Nothing was recorded ${where}.${widen}`;
  return `No samples ${where}: nothing ran on a CPU, or too briefly to be sampled. With --off-cpu, rprof also shows what threads wait for.${widen}`;
}
