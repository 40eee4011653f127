/** Starts rprof and Chromium, for the benchmark and the tests. `RPROF` is the binary. */

import { execFileSync, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { chromium } from 'playwright-core';

export function launch() {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium']).toString().trim();
  return chromium.launch({ executablePath, args: ['--disable-quic', '--disable-gpu'] });
}

/**
 * @param {string[]} options
 * @param {Record<string, string>} variables
 */
export async function serve(options, variables = {}) {
  const env = { ...process.env, ...variables };
  const rprof = spawn(process.env.RPROF ?? 'rprof', options, {
    env,
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const exited = new Promise((resolve) => rprof.on('exit', resolve));
  const stop = () => (rprof.kill(), exited);
  process.on('exit', stop);
  const lines = [];
  for await (const line of createInterface(rprof.stderr)) {
    if (line.startsWith('Open ')) return { url: line.slice('Open '.length), stop };
    lines.push(line);
  }
  throw new Error(lines.join('\n'));
}
