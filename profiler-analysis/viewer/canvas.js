/** What the flame graph and the timeline share in drawing. */

function isDark() {
  return document.documentElement.classList.contains('dark');
}

/** @param {string} name One of the style sheet's colours. */
export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * A number from 0 up to 1 that a name always gets.
 * @param {string} name
 */
export function scatter(name) {
  let hash = 2166136261;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 16777619);
  return (Math.imul(hash ^ (hash >>> 15), 2246822507) >>> 0) / 2 ** 32;
}

/**
 * A fill on which the page's text is readable, in either theme.
 * @param {number} hue
 * @param {number} saturation
 * @param {number} shade From 0 to 1.
 */
export function fill(hue, saturation, shade) {
  return isDark()
    ? `hsl(${hue} ${saturation * 0.6}% ${28 + 8 * shade}%)`
    : `hsl(${hue} ${Math.min(100, saturation)}% ${80 - 9 * shade}%)`;
}

/**
 * Clears a canvas, and gives it a pixel for each of the screen's.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  const context = canvas.getContext('2d');
  if (!context) throw new Error('this browser cannot draw on a canvas');
  const size = {
    width: Math.round(canvas.clientWidth * devicePixelRatio),
    height: Math.round(height * devicePixelRatio),
  };
  if (canvas.width === size.width && canvas.height === size.height) context.reset();
  else Object.assign(canvas, size);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = '11px system-ui, sans-serif';
  context.textBaseline = 'middle';
  return context;
}

/**
 * Writes as much of `text` as fits in a box.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} left
 * @param {number} middle
 * @param {number} width
 */
export function writeInside(context, text, left, middle, width) {
  const room = width - 8;
  if (room < 16) return;
  let length = Math.min(text.length, Math.ceil(room / 3));
  const start = () => (length < text.length ? `${text.slice(0, length)}…` : text);
  for (let needed; length > 0 && (needed = context.measureText(start()).width) > room;) {
    length = Math.min(length - 1, Math.floor((length * room) / needed));
  }
  if (length > 0) context.fillText(start(), left + 4, middle);
}
