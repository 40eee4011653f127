// A live run of `on_demand`, which calls a function when it is told to.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { after, test } from 'node:test';
import { serve } from '../../xtask/browser/driver.js';
import { eventually, open } from './support.js';

const target = spawn('./on_demand');
after(() => target.kill());
await once(target.stdout, 'data');

test('a counter is enabled, read, reset and disabled', async (t) => {
  const { url, stop } = await serve(['live', '-p', String(target.pid), '--listen', '0']);
  t.after(stop);
  const page = await open(t, url);
  await page.getByRole('button', { name: 'Count or time…' }).click();
  const enable = async (name) => {
    await page.getByLabel('Function or type').fill(name);
    await page.getByRole('button', { name: 'Enable' }).click();
  };
  await enable('<b>tikc');
  await page.shows('#probe-message', /cannot count `<b>tikc`: no such function/);
  await enable('tick');
  await page.shows('#probe-list', /count tick\s+0 calls/);
  target.stdin.write('tick 1234\n');
  await page.shows('#probe-list', /1,234 calls/);
  await page.getByRole('button', { name: 'Reset' }).click();
  await page.shows('#probe-list', /\s0 calls/);
  await page.getByRole('button', { name: 'Disable' }).click();
  await page.shows('#probe-list', /Nothing is enabled/);

  await page.keyboard.press('Escape');
  await page.tab('Probes');
  await eventually(async () => assert.equal((await page.rows())[0][0], '1,234'));
});
