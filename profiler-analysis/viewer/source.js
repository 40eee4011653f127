/** Gets answers from rprof: from its server, or from those that it wrote into this file. */

import { encode } from './state.js';

/**
 * @typedef {object} Status Times are milliseconds from the start of the run.
 * @property {string} target
 * @property {string} run Differs between runs.
 * @property {number} from
 * @property {number} to
 * @property {number} frequency
 * @property {boolean} hasTimes
 * @property {boolean} hasOffCpu
 * @property {boolean} hasGpu
 * @property {boolean} hasGpuTime
 * @property {{name: string, title: string}[]} weights The measures that views can go by.
 * @property {string} tableWeight The usual one in a table.
 * @property {string} treeWeight The usual one in a tree or a flame graph.
 * @property {string} show Which frames are shown at first.
 * @property {boolean} hidesIdle Whether idle threads are left out at first.
 * @property {string[]} tables
 * @property {string[]} notices
 * @property {number | null} [window]
 * @property {boolean} [isLive]
 */

/**
 * @typedef {object} Basis
 * @property {string} totals
 * @property {string[]} troubles
 * @property {boolean} isFlawed
 * @property {string | null} times
 * @property {string | null} hidden Which frames and threads are left out.
 * @property {string | null} matched Which functions a name was taken to mean.
 */
/** @typedef {Record<string, string | string[]>} Parameters */

/** rprof understood the question, and says why it has no answer. */
export class NoAnswer extends Error {}

/** The server is another run's, whose token this page lacks. */
export class Refused extends Error {}

const embedded = document.getElementById('answers')?.textContent;
/** @type {Record<string, unknown> | null} */
const answers = embedded ? JSON.parse(embedded) : null;

export const isOffline = answers !== null;

/**
 * @param {string} name
 * @param {Parameters} parameters
 */
export function address(name, parameters) {
  return `api/${name}?${encode(parameters)}`;
}

/**
 * @param {string} name
 * @param {Parameters} parameters
 * @returns {Promise<any>}
 */
export async function ask(name, parameters = {}) {
  if (answers) {
    const key = [name, parameters.weight, parameters.by, parameters.function]
      .filter(Boolean)
      .join(' ');
    if (Object.hasOwn(answers, key)) return answers[key];
    throw new NoAnswer(
      'This file has callers and lines only for its costliest functions. `rprof view` on the recording has them all.',
    );
  }
  const response = await fetch(address(name, parameters));
  if (response.ok) return response.json();
  const reason = await response.text();
  if (response.status === 403) throw new Refused(reason);
  throw [400, 422].includes(response.status) ? new NoAnswer(reason) : new Error(reason);
}

/** Asks one question at a time, and only if its answer may differ from the last. */
export class Channel {
  #wanted = '';
  /** @type {(() => Promise<void>) | null} */
  #next = null;
  /** @type {Promise<void> | null} */
  #running = null;

  /**
   * @param {string} name
   * @param {Parameters} parameters
   * @param {string} version Changes when the profile does, in a way that matters here.
   * @param {(answer: any) => void} show Is given a {@link NoAnswer} if there is none.
   * @returns {Promise<void> | null} Settles when nothing is left to ask.
   */
  want(name, parameters, version, show) {
    const key = `${address(name, parameters)} ${version}`;
    if (key === this.#wanted) return this.#running;
    this.#wanted = key;
    this.#next = () =>
      ask(name, parameters).then(show, (error) => {
        if (error instanceof NoAnswer) show(error);
        else this.#wanted = '';
      });
    this.#running ??= this.#run().finally(() => (this.#running = null));
    return this.#running;
  }

  async #run() {
    for (let next; (next = this.#next);) {
      this.#next = null;
      await next();
    }
  }
}
