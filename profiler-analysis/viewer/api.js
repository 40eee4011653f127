/** Gets answers from rprof: from its server, or from those that it wrote into this file. */

import { isOffline, storedAnswer } from './offline.js';
import { encode } from './state.js';

/**
 * @typedef {object} Status Times are milliseconds from the start of the run.
 * @property {string} target
 * @property {string} run Differs between runs.
 * @property {number | null} unixOrigin When the run began, by the clock.
 * @property {number} from
 * @property {number} to
 * @property {number} frequency
 * @property {boolean} hasTimes
 * @property {boolean} hasOffCpu
 * @property {boolean} hasGpu
 * @property {boolean} hasGpuTime
 * @property {{name: string, title: string}[]} weights The measures that views can go by.
 * @property {string} treeWeight The one that the page starts with.
 * @property {string} show Which frames are shown at first.
 * @property {boolean} hidesIdle Whether idle threads are left out at first.
 * @property {string[]} tables
 * @property {string[]} notices
 * @property {number | null} [window]
 * @property {boolean} [isLive]
 * @property {string | null} [baseline] The name of the file that this one is compared with.
 */

/**
 * @typedef {object} Basis
 * @property {string} totals
 * @property {string[]} troubles
 * @property {boolean} isFlawed
 * @property {string | null} times
 * @property {string | null} hidden Which frames and threads are left out.
 * @property {string | null} matched Which functions a name was taken to mean.
 * @property {string[]} weights Those of which the selection has some.
 * @property {boolean} hasIdle Whether idle threads were left out of it.
 */
/** @typedef {Record<string, string | string[]>} Parameters */

/** rprof understood the question, and says why it has no answer. */
export class NoAnswer extends Error {}

/** The server is another run's, whose token this page lacks. */
export class Refused extends Error {}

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
  if (!isOffline) return (await request(name, parameters)).json();
  const answer = storedAnswer(name, parameters);
  if (answer) return answer;
  throw new NoAnswer(
    'That is too small to be in this file. `rprof view` on the recording has it all.',
  );
}

/**
 * @param {string} name
 * @param {Parameters} parameters
 */
export async function request(name, parameters) {
  const response = await fetch(address(name, parameters));
  if (response.ok) return response;
  const reason = await response.text();
  if (response.status === 403) throw new Refused(reason);
  throw [400, 422].includes(response.status) ? new NoAnswer(reason) : new Error(reason);
}

/** Asks one question at a time, and only if its answer may differ from the last. */
export class Channel {
  #wanted = '';
  #answered = '';
  /** @type {(() => Promise<void>) | null} */
  #next = null;
  /** @type {Promise<void> | null} */
  #running = null;

  /**
   * @param {string} name
   * @param {Parameters} parameters
   * @param {string} version Changes when the profile does, in a way that matters here.
   * @param {(answer: any, isRefresh: boolean) => void} show Is given a {@link NoAnswer} if there is
   *   none, and whether the last answer was to the same question.
   * @returns {Promise<void> | null} Settles when nothing is left to ask.
   */
  want(name, parameters, version, show) {
    const question = address(name, parameters);
    if (`${question} ${version}` === this.#wanted) return this.#running;
    this.#wanted = `${question} ${version}`;
    const deliver = (/** @type {unknown} */ answer) => {
      const isRefresh = this.#answered === question;
      this.#answered = question;
      show(answer, isRefresh);
    };
    this.#next = () =>
      ask(name, parameters).then(deliver, (error) => {
        if (error instanceof NoAnswer) deliver(error);
        else this.#wanted = '';
      });
    this.#running ??= this.#run().finally(() => (this.#running = null));
    return this.#running;
  }

  /**
   * Whether the last answer was to this question.
   * @param {string} name
   * @param {Parameters} parameters
   */
  hasAnswered(name, parameters) {
    return this.#answered === address(name, parameters);
  }

  /** For when its last answer has left the screen. */
  forget() {
    this.#wanted = this.#answered = '';
  }

  async #run() {
    for (let next; (next = this.#next);) {
      this.#next = null;
      await next();
    }
  }
}
