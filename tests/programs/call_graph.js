// A program whose call graph is known. A function that is called `a_b_c` is called only by `a_b`, or
// through the language's own, and `main` calls those with one letter. It says "ready", waits for
// standard input to end, and works on the scene argv[2] for argv[3] milliseconds.
import { readFileSync, writeSync } from 'node:fs';
import { createRequire } from 'node:module';
import { URL } from 'node:url';
import { Worker, isMainThread, workerData } from 'node:worker_threads';

// Importing it would make standard input non-blocking.
const { process } = globalThis;
const [scene, milliseconds] = isMainThread ? process.argv.slice(2) : workerData;
const kept = new Array(1 << 14);
let phase = 0;

function v_x_y(n) {
  return (n * 31 + 7) | 0;
}
const shapes = [1, 2, 3, 4, 5].map((kind) => ({
  [`field${kind}`]: kind,
  v_x(n) {
    return v_x_y(n) ^ kind;
  },
}));
function v(n) {
  for (const shape of shapes) n = shape.v_x(n);
  return n;
}

const m_n = (n) => n * 2;
function m(n) {
  return [n, 1, 2].map(m_n).length + Number(/(\d+)-\1/.test(`${n}-${n}`));
}

function g_h(n) {
  return { n, text: `item ${n}` };
}
function g(n) {
  kept[n % kept.length] = g_h(n);
}

// A new phase undoes the code that was made for the last one's kind of number.
function d_e(n) {
  return n + [1, 0.5, 'x'][phase % 3];
}
function d(n) {
  return d_e(n);
}

function r_s() {
  let n = phase;
  for (let at = 0; at < 2e6; at++) n = (Math.imul(n, n) + at) | 0;
  return n;
}
function r(depth) {
  return depth === 0 ? r_s() : r(depth - 1) + 1;
}

function s_sixty(n, size) {
  for (let at = 0; at < 6 * size; at++) n = (Math.imul(n, n) + at) | 0;
  return n;
}
function s_thirty(n, size) {
  for (let at = 0; at < 3 * size; at++) n = (Math.imul(n, n) + at) | 0;
  return n;
}
function s_ten(n, size) {
  for (let at = 0; at < 1 * size; at++) n = (Math.imul(n, n) + at) | 0;
  return n;
}
function s(n) {
  // Rounds of one length could keep step with the samples.
  const size = (5e4 + 1e5 * Math.random()) | 0;
  return s_ten(s_thirty(s_sixty(n, size), size), size);
}

// Copies that differ only in their names take one another's memory.
const even = (copy) => copy() + 1;
const odd = (copy) => copy() + 1;
function c(number) {
  const loop = 'let n = 1; for (let at = 0; at < 1e6; at++) n = (Math.imul(n, n) + at) | 0;';
  const copy = new Function(`return function copy${1000 + number}() { ${loop} return n; }`)();
  for (let round = 0; round < 5; round++) (number % 2 ? odd : even)(copy);
  if (number % 3 === 0) globalThis.gc();
}

// Each closure is new, so the collector soon moves it and gives its memory to something else.
function f_g_h(n) {
  for (let at = 0; at < 9; at++) kept[at] = [n, at + 0.5];
}
function f_i_j(n) {
  for (let at = 0; at < 9; at++) kept[at] = [n, at + 0.5];
}
function f(n) {
  const f_g = () => f_g_h(n);
  const f_i = () => f_i_j(n);
  if (Math.random() < 0.5) f_g();
  else f_i();
}

function j_n() {
  let n = phase;
  for (let at = 0; at < 1e5; at++) n = (Math.imul(n, n) + at) | 0;
  phase = n & 1;
}
function j() {
  createRequire(import.meta.url)('./addon.node')(j_n);
}

function w() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
}

function main() {
  for (let round = 0, end = Date.now() + Number(milliseconds); Date.now() < end; round++) {
    if (scene === 'mixed') {
      for (let n = 0; n < 2000; n++) g(v(n) + m(n) + Number(d(n) > 0) > 0 ? n : round);
      phase = Math.floor(round / 100);
    } else if (scene === 'split') phase = s(phase);
    else if (scene === 'copies') c(round);
    else if (scene === 'fresh') f(round);
    else if (scene === 'native') j();
    else if (scene === 'wait') w();
    else phase = r(Number(scene));
  }
}

if (isMainThread) {
  // The shares hold once all three have been optimised.
  for (let round = 0; scene === 'split' && round < 300; round++) phase = s(phase);
  writeSync(1, 'ready\n');
  readFileSync(0);
}
if (scene === 'worker') {
  new Worker(new URL(import.meta.url), { workerData: ['30', milliseconds] });
} else main();
