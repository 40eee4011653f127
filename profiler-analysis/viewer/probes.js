/** The dialog that switches a running target's counters, as `rprof ctl` does. */

import { byId, find, make, refill } from './dom.js';
import { address, ask } from './api.js';
import { isOffline } from './offline.js';

/** @typedef {{name: string, text: string}} Reading */
/** @typedef {{rows?: Reading[], notes?: string[], error?: string}} Reply */

const READ_PAUSE = 500;

const dialog = find('#probes', HTMLDialogElement);
const kind = find('#probe-kind', HTMLSelectElement);
const subject = find('#probe-subject', HTMLInputElement);
const subclasses = find('#probe-subclasses', HTMLInputElement);

let askedOfRun = '';
let isAllowed = false;
let timer = 0;

/**
 * @param {string} command
 * @returns {Promise<Reply>}
 */
async function send(command) {
  try {
    return await (await fetch(address('ctl', {}), { method: 'POST', body: command })).json();
  } catch {
    return { error: 'rprof does not answer' };
  }
}

/** @param {string} command */
async function carryOut(command) {
  const message = byId('probe-message');
  [message.textContent, message.className] = ['Working…', ''];
  const { error, notes = [] } = await send(command);
  [message.textContent, message.className] = [error ?? notes.join('\n'), error ? 'failed' : ''];
  await showCounters();
}

/** @param {Reading} reading */
function row({ name, text }) {
  const button = (/** @type {string} */ verb, /** @type {string} */ label) => {
    const command = `${verb} ${name}`;
    return make('button', { name: command, onclick: () => carryOut(command) }, label);
  };
  return make(
    'tr',
    {},
    make('td', { className: 'text', title: name }, name),
    make('td', {}, text),
    make('td', {}, button('enable', 'Reset'), ' ', button('disable', 'Disable')),
  );
}

async function showCounters() {
  const { rows = [], notes = [], error } = await send('status');
  byId('probe-notes').textContent = notes.join('\n');
  const nothing = make('tr', {}, make('td', { className: 'more' }, error ?? 'Nothing is enabled'));
  refill(byId('probe-list'), rows.length > 0 ? rows.map(row) : [nothing]);
  clearTimeout(timer);
  if (dialog.open) timer = setTimeout(showCounters, READ_PAUSE);
}

/**
 * Shows the dialog's button if this run takes commands.
 * @param {import('./api.js').Status} status
 */
export async function offerProbes(status) {
  if (!isOffline && status.isLive && status.window && askedOfRun !== status.run) {
    ({ isAllowed } = await ask('ctl'));
    askedOfRun = status.run;
  }
  byId('show-probes').hidden = !(isAllowed && status.isLive);
}

kind.onchange = () => {
  const isException = kind.value === 'exceptions';
  subject.required = !isException;
  subject.placeholder = isException ? 'A type, or nothing for all' : 'Name, glob or LIBRARY:FN';
  subclasses.parentElement?.toggleAttribute('hidden', !isException);
};
find('#probes form', HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  const flag = kind.value === 'exceptions' && subclasses.checked ? ' --subclasses' : '';
  void carryOut(`enable ${kind.value} ${subject.value}${flag}`);
};
byId('show-probes').onclick = () => {
  dialog.showModal();
  void showCounters();
};
byId('close-probes').onclick = () => dialog.close();
