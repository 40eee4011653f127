// A recording of `heap phases` under --heap, and `heap churn` live.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { serve } from '../../xtask/browser/driver.js';
import { eventually, open, view } from './support.js';

test('the timeline has live bytes beside resident ones, and a range what it never freed', async (t) => {
  const page = await view(t, ['a.rprof'], { fragment: '#weight=live' });
  await page.shows('#labels', /live heap \(target\)/);
  await page.shows('#labels', /resident memory \(target\)\s+up to/);
  await page.pointAt('#flame canvas', 'late');
  assert.ok(!(await page.painted()).includes('lends'));

  const early = await view(t, ['a.rprof'], { fragment: '#range=0_900&weight=live' });
  await early.pointAt('#flame canvas', 'lends');
  await early.selectOption('#weight', 'leaked');
  await eventually(async () => {
    const names = await early.painted();
    assert.ok(names.includes('early') && !names.includes('lends') && !names.includes('late'));
  });
});

test('a live run shows who allocates after its first chunks have been dropped', async (t) => {
  const { url, stop } = await serve('live --listen 0 --window 1s --heap -- ./churn'.split(' '));
  t.after(stop);
  const page = await open(t, url);
  await page.waitForTimeout(2000);
  await page.selectOption('#weight', 'alloc');
  await page.pointAt('#flame canvas', 'churns');
});
