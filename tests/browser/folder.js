// The folder of an agent that was down for two seconds, and is running again.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { symlinkSync } from 'node:fs';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, view } from './support.js';

async function startAgent() {
  const agent = spawn(process.env.RPROF, [
    'agent',
    '--dir',
    'kept',
    '-F',
    '199',
    '--interval',
    '400ms',
  ]);
  const exited = once(agent, 'exit');
  await once(agent.stderr, 'data');
  await sleep(1500);
  return () => (agent.kill(), exited);
}

test('it goes by the clock, marks the time that was not recorded, and follows', async (t) => {
  await (
    await startAgent()
  )();
  await sleep(2000);
  t.after(await startAgent());
  const page = await view(t, ['kept']);
  await page.shows('#connection', /Following the folder/);
  await page.pointAt('#ruler', /^\d\d:\d\d:\d\d/);
  symlinkSync('work_and_sleep', 'newcomer');
  spawn('./newcomer', ['400'], { stdio: 'ignore' });
  await page.fill('#track-search', 'newcomer');
  await page.shows('#labels', /newcomer/);
  await page.keyboard.press('Escape');
  await page.keyboard.press('Space');
  await page.shows('#connection', /Paused/);
  await eventually(async () => {
    await page.mouse.move(0, 0);
    await page.mouse.move(...(await page.pointAt('#graphs', 'Not recorded')));
    assert.match(await page.innerText('#tooltip'), /Not recorded[^]*For [2-9]\.\d\d s/);
  });
});
