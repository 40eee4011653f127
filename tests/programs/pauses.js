// With `gaps`, does as pauses.c does, below 60 frames of JavaScript. With `work`, it prints how long a
// fixed amount of work takes once it has been optimised.
import { performance } from 'node:perf_hooks';
import process from 'node:process';

const [starts, lengths] = [new Float64Array(1 << 16), new Float64Array(1 << 16)];
let count = 0;

function watchClock(milliseconds) {
  count = 0;
  for (let last = performance.now(), end = last + milliseconds; last < end && count < 1 << 16;) {
    const now = performance.now();
    if (now - last > 0.0015) {
      starts[count] = last;
      lengths[count++] = now - last;
    }
    last = now;
  }
}

function descend(depth, milliseconds) {
  return depth > 1 ? descend(depth - 1, milliseconds) : watchClock(milliseconds);
}

function work() {
  const counts = new Map();
  for (let at = 0; at < 2e6; at++) {
    const key = `key${at % 5000}`;
    counts.set(key, (counts.get(key) ?? 0) + 1);
  }
}

const nanos = (milliseconds) => Math.round(milliseconds * 1e6);
if (process.argv[2] === 'work') {
  for (let round = 0; round < 5; round++) work();
  const start = performance.now();
  for (let round = 0; round < 20; round++) work();
  process.stdout.write(`work_ns ${nanos(performance.now() - start)}\n`);
} else {
  for (let round = 0; round < 20000; round++) descend(58, 0.02);
  descend(58, 3000);
  for (let at = 0; at < count; at++) {
    process.stdout.write(`pause ${nanos(starts[at])} ${nanos(lengths[at])}\n`);
  }
}
