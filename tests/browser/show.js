// Which frames the page shows.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { serve } from '../../xtask/browser/driver.js';
import { eventually, open } from './support.js';

const FRAMES = [
  'malloc (/lib/libc.so.6)',
  'main (/bin/shop)',
  '__libc_start_main (/lib/libc.so.6)',
];
const sample = `shop 1 1.0: 1000000 cpu-clock:\n${FRAMES.map((it) => `\t10 ${it}\n`).join('')}\n`;
writeFileSync('a.txt', sample.repeat(4));

const paints = (page, names) =>
  eventually(async () =>
    assert.deepEqual((await page.painted()).slice(-names.length - 1), ['shop', ...names]),
  );

async function served(t, ...options) {
  const { url, stop } = await serve(['view', 'a.txt', '--listen', '0', ...options]);
  const page = await open(t, url);
  t.after(stop);
  return page;
}

test('scaffolding is hidden at first, and one choice away', async (t) => {
  const page = await served(t);
  await paints(page, ['main', 'malloc']);
  await page.shows('#hidden', /start-up frames.*All frames/);
  await page.selectOption('#show', 'all');
  await paints(page, ['__libc_start_main', 'main', 'malloc']);
  await page.shows('#hidden', /^$/);
  await page.selectOption('#show', 'own');
  await page.reload();
  await paints(page, ['main']);
  await page.shows('#totals', /^4 samples/);
});

test('the command line says how the page starts', async (t) => {
  await paints(await served(t, '--show', 'all', '--hide', '^main$'), [
    '__libc_start_main',
    'malloc',
  ]);
});

test('a file says what it was exported without', async (t) => {
  execFileSync(process.env.RPROF, ['export', 'a.txt', '-o', 'a.html'], { stdio: 'ignore' });
  const page = await open(t, `file://${process.cwd()}/a.html`);
  await paints(page, ['main', 'malloc']);
  await page.shows('#hidden', /start-up frames.*--show all/);
});
