/** The lines above the timeline: what rprof says of the profile, and what the page has to tell. */

import { byId, make } from './dom.js';

/** @type {string[]} */
let fromRprof = [];
let own = '';

function draw() {
  const lines = fromRprof.map((notice) => make('div', {}, notice));
  const dismiss = make('button', { onclick: () => showNotice('') }, 'Dismiss');
  byId('notices').replaceChildren(
    ...lines,
    ...(own ? [make('div', { className: 'own' }, own, ' ', dismiss)] : []),
  );
}

/** @param {string[]} notices */
export function showNotices(notices) {
  if (notices.join() === fromRprof.join()) return;
  fromRprof = notices;
  draw();
}

/** It takes the place of the page's last one. @param {string} text */
export function showNotice(text) {
  own = text;
  draw();
}
