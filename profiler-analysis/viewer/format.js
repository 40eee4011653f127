/** Numbers, as the command line writes them. */

const TINY = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 });
const SMALL = new Intl.NumberFormat('en-US', { maximumFractionDigits: 3 });
const LARGE = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });
/** Below how many nanoseconds each is used, and its size. @type {[number, number, string][]} */
const TIME_UNITS = [
  [999500, 1e3, 'µs'],
  [999.5e6, 1e6, 'ms'],
  [9999.5e9, 1e9, 's'],
];

/** @param {number} value */
export function number(value) {
  const size = Math.abs(value);
  if (size > 0 && size < 1e-6) return value.toExponential(2);
  return (size < 1 ? TINY : size < 1000 ? SMALL : LARGE).format(value);
}

/**
 * @param {number} value
 * @param {string} unit Empty for a plain number.
 */
export function quantity(value, unit) {
  if (!unit) return number(value);
  const isScaled = ['B', 'B/s', '/s'].includes(unit) && value >= 1000;
  const power = isScaled ? Math.min(4, Math.floor(Math.log10(value) / 3)) : 0;
  const scaled = value / 1000 ** power;
  const digits = number(scaled < 100 ? Number(scaled.toPrecision(3)) : Math.round(scaled));
  return `${digits}${unit === '%' ? '' : ' '}${' kMGT'.charAt(power).trim()}${unit}`;
}

/** @param {number} nanos */
export function duration(nanos) {
  const size = Math.abs(nanos);
  if (size === 0) return '0';
  if (size < 999.5) return `${Math.round(nanos)} ns`;
  const [, scale = 3600e9, unit = 'h'] = TIME_UNITS.find(([below]) => size < below) ?? [];
  const value = size / scale;
  return `${(nanos / scale).toFixed(Number(value < 9.995) + Number(value < 99.95))} ${unit}`;
}

/**
 * It reads 0 or 100 only when it is exactly that.
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  if (share > 0 && share < 0.05) return '<0.1%';
  return `${(share < 100 ? Math.min(share, 99.9) : share).toFixed(1)}%`;
}

/**
 * A moment on the timeline, with the digits that tell apart moments `step` apart.
 * @param {number} millis
 * @param {number} step
 */
export function moment(millis, step) {
  const digits = Math.min(9, Math.max(0, 3 - Math.floor(Math.log10(step) + 1e-9)));
  return `${(millis / 1000).toFixed(digits)} s`;
}

/**
 * @param {number} count
 * @param {string} one
 * @param {string} many
 */
export function counted(count, one, many = `${one}s`) {
  return `${number(count)} ${count === 1 ? one : many}`;
}

/**
 * @param {number} value
 * @param {string} unit A measure's: `count`, `nanoseconds`, `bytes` or `millionths`.
 */
export function amount(value, unit) {
  if (unit === 'nanoseconds') return duration(value);
  if (unit === 'bytes') return quantity(value, 'B');
  return number(unit === 'millionths' ? value / 1e6 : value);
}
