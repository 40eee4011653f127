/** Saves the selection as a recording. A failure is a notice, and the page stays. */

import { NoAnswer, address, request } from './api.js';
import { find, make } from './dom.js';
import { showNotice } from './notices.js';
import { isOffline } from './offline.js';
import { status } from './run.js';
import { events, frames, isNarrowed, selectedRange } from './selection.js';

/** A browser reads the file from its URL some time after the click. */
const URL_LIFETIME = 60_000;
const link = find('#save', HTMLAnchorElement);

/**
 * The file keeps every frame, but a transform of a group goes by those that are shown.
 * @param {import('./api.js').Status} status
 * @returns {import('./api.js').Parameters}
 */
function saved(status) {
  return { ...events(status), show: frames(status).show ?? '' };
}

/**
 * @param {import('./api.js').Status} status
 * @param {boolean} isReachable
 */
export function showSave(status, isReachable) {
  const parameters = saved(status);
  link.hidden = isOffline || !isReachable;
  link.href = address('save', parameters);
  link.textContent =
    isNarrowed() || selectedRange() || parameters.last ? 'Save selection' : 'Save .rprof';
}

link.onclick = async (event) => {
  event.preventDefault();
  if (!status) return;
  try {
    const href = URL.createObjectURL(await (await request('save', saved(status))).blob());
    make('a', { href, download: 'profile.rprof' }).click();
    setTimeout(() => URL.revokeObjectURL(href), URL_LIFETIME);
  } catch (error) {
    showNotice(
      `Nothing was saved. ${error instanceof NoAnswer ? error.message : 'rprof does not answer.'}`,
    );
  }
};
