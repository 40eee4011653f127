/**
 * Starts rprof and a browser, for the benchmark and the tests. `RPROF` is the binary, and
 * `RPROF_BROWSER` is `chromium` or `firefox-esr`.
 */

import { execFileSync, spawn } from 'node:child_process';
import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { chromium, firefox } from 'playwright-core';

export function launch() {
  const name = process.env.RPROF_BROWSER ?? 'chromium';
  const executablePath = execFileSync('which', [name]).toString().trim();
  const common = { executablePath, downloadsPath: resolve('downloads') };
  if (name === 'chromium')
    return chromium.launch({ ...common, args: ['--disable-quic', '--disable-gpu'] });
  // This channel drives Firefox as Mozilla ships it. A page cannot be given a colour scheme there.
  const firefoxUserPrefs = { 'ui.systemUsesDarkTheme': 1 };
  return firefox.launch({ ...common, channel: 'moz-firefox', firefoxUserPrefs });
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
  const exited = new Promise((settle) => rprof.on('exit', settle));
  const stop = () => (rprof.kill(), exited);
  process.on('exit', stop);
  const lines = [];
  for await (const line of createInterface(rprof.stderr)) {
    if (line.startsWith('Open ')) return { url: line.slice('Open '.length), pid: rprof.pid, stop };
    lines.push(line);
  }
  throw new Error(lines.join('\n'));
}
