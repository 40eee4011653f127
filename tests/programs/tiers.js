// Works for argv[2] milliseconds once standard input has ended, in code that V8 compiles again.
import { readFileSync, writeSync } from 'node:fs';

// Importing it would make standard input non-blocking.
const { process } = globalThis;

function burn(step) {
  let sum = step;
  for (let round = 0; round < 100000; round++) sum = (sum * 3 + round) % 1000003;
  return sum;
}

function price(step) {
  return burn(step) + 1;
}

function run(milliseconds) {
  // A fraction undoes the code that was made for integers.
  for (const step of [1, 0.5]) {
    for (const end = Date.now() + milliseconds / 2; Date.now() < end;) price(step);
  }
}

writeSync(1, 'ready\n');
readFileSync(0);
run(Number(process.argv[2]));
