// A recording of `cuda_work 5`, on the doubles of NVML, the driver and CUPTI.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { serve } from '../../xtask/browser/driver.js';
import { eventually, open } from './support.js';

const { url, stop } = await serve(['view', 'a.rprof', '--listen', '0']);
after(stop);

test('the timeline has streams and utilisation, and unfolds the other counters', async (t) => {
  const page = await open(t, url);
  await page.shows('#labels', /utilisation \(GPU 0: Double\)\s+up to 40%[^]*device 0, stream 13/);
  assert.doesNotMatch(await page.innerText('#labels'), /memory used/);
  await page.mouse.move(...(await page.pointAt('#graphs', /^red\w*…?$/)));
  await page.shows('#tooltip', /reduce[^]*kernel, 20\.0 ms/);
  await page.getByRole('button', { name: 'All counters' }).click();
  await page.shows('#labels', /memory used \(GPU 0: Double\)\s+up to 5\.37 GB/);
});

test('the flame graph shows GPU time, or what ran while the GPU was idle', async (t) => {
  const page = await open(t, url);
  await page.pointAt('#flame canvas', 'overlap');
  await page.getByLabel('GPU idle').check();
  await page.shows('#totals', /while no kernel ran/);
  await page.pointAt('#flame canvas', 'load_data');
  assert.ok(!(await page.painted()).includes('overlap'));
  await page.getByLabel('GPU idle').uncheck();
  await page.selectOption('#weight', 'gpu');
  await page.pointAt('#flame canvas', '[gpu] reduce');
  await page.tab('Kernels');
  await eventually(async () =>
    assert.deepEqual((await page.rows())[0].slice(0, 2), ['10', '200 ms']),
  );
});
