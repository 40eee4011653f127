/** What is known of the run, and its times by the clock. */

import { moment } from './format.js';
import { state } from './state.js';

/** A longer run is easier to find one's way in by the clock. */
const LONG = 600_000;
const DAY = 86_400_000;
const UNITS = { ms: 1, s: 1000, m: 60_000, min: 60_000, h: 3_600_000 };

/** The latest. @type {import('./api.js').Status | null} */
export let status = null;

/** @param {import('./api.js').Status} next */
export function setStatus(next) {
  status = next;
}

export function isFollowing() {
  return Boolean(status?.isLive) && !state.shown;
}

export function usesClock() {
  if (!status?.unixOrigin) return false;
  return state.clock
    ? state.clock === '1'
    : Boolean(status.isLive || status.window) || status.to > LONG;
}

/**
 * In the browser's time zone, with the digits that tell apart moments `step` apart.
 * @param {number} millis
 * @param {number} step
 * @param {boolean} hasDate
 */
export function clockTime(millis, step, hasDate = false) {
  const digits = Math.min(6, Math.max(0, 3 - Math.floor(Math.log10(step) + 1e-9)));
  // The URL rounds a typed 14:02, which must not then read 14:01:59.
  const slack = Math.min(1, step / 20);
  const micros = Math.round(((status?.unixOrigin ?? 0) + millis + slack) * 1000);
  const date = new Date(Math.floor(micros / 1000));
  const two = (/** @type {number} */ it) => String(it).padStart(2, '0');
  const parts = [date.getHours(), date.getMinutes(), ...(step < 60_000 ? [date.getSeconds()] : [])];
  const fraction =
    digits > 0
      ? `.${String(micros % 1e6)
          .padStart(6, '0')
          .slice(0, digits)}`
      : '';
  const day = `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())} `;
  return (hasDate ? day : '') + parts.map(two).join(':') + fraction;
}

/**
 * As the ruler has it.
 * @param {number} millis
 * @param {number} step
 */
export function timeText(millis, step) {
  return usesClock() ? clockTime(millis, step, (status?.to ?? 0) > DAY) : moment(millis, step);
}

/**
 * Both ways, for a tooltip.
 * @param {number} millis
 * @param {number} step
 */
export function fullTime(millis, step) {
  return `At ${moment(millis, step)}${status?.unixOrigin ? `, ${clockTime(millis, step, true)}` : ''}`;
}

/**
 * Reads `12.5`, `300ms`, `14:02:03.5` or `2027-01-01 14:02`. A time of day is its latest in the run.
 * @param {string} text
 * @returns {number} NaN if it is none of those.
 */
export function parseTime(text) {
  const [, number, unit = 's'] = /^(\d+(?:\.\d+)?) ?(ms|s|min|m|h)?$/.exec(text) ?? [];
  if (number) return Number(number) * UNITS[/** @type {keyof typeof UNITS} */ (unit)];
  const [, day, hours, minutes, seconds = 0] =
    /^(?:(\d{4}-\d\d-\d\d)[ T])?(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?$/.exec(text) ?? [];
  if (!hours || !status?.unixOrigin) return NaN;
  const end = status.unixOrigin + status.to;
  const date = new Date(day ? `${day}T00:00` : end);
  date.setHours(Number(hours), Number(minutes), 0, 0);
  const yesterday = new Date(date).setDate(date.getDate() - 1);
  const isYesterday = !day && date.getTime() > end && yesterday + 60_000 > status.unixOrigin;
  return (isYesterday ? yesterday : date.getTime()) + 1000 * Number(seconds) - status.unixOrigin;
}
