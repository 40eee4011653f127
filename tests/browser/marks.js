// A recording of `marked 100`, in which requests 49 and 99 are slow.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { serve } from '../../xtask/browser/driver.js';
import { eventually, open } from './support.js';

const { url, stop } = await serve(['view', 'a.rprof', '--listen', '0']);
after(stop);

test('a span in the timeline has its tags, and picking it narrows the flame graph', async (t) => {
  const page = await open(t, url);
  await page.shows('#labels', /queue\/served \(marked\)\s+up to 100[^]*a worker with a long name/);
  await page.pointAt('#graphs', 'tick');
  const slowRequest = await page.pointAt('#graphs', 'request');
  await page.mouse.move(...slowRequest);
  await page.shows('#tooltip', /span, \d\d\.\d ms[^]*id=49 user="<b>ann"/);
  await page.mouse.click(...slowRequest);
  await page.shows('#totals', /^[345]\d samples/);
  await page.pointAt('#flame canvas', 'slow_path');
  assert.ok(!(await page.painted()).includes('unmarked'));
});

test('links are drawn between the threads', async (t) => {
  const page = await open(t, url);
  await page.pointAt('#graphs', 'request');
  const curves = await page.evaluate(() => {
    let count = 0;
    CanvasRenderingContext2D.prototype.bezierCurveTo = () => count++;
    document.querySelector('#tracks').dispatchEvent(new Event('scroll'));
    return count;
  });
  assert.equal(curves, 100);
});

test('the table of marks leads to what the slowest of them did', async (t) => {
  const page = await open(t, url);
  await page.tab('Log');
  await page.shows('#table', /all served/);
  await page.tab('Marks');
  await eventually(async () =>
    assert.equal((await page.rows()).find((row) => row.at(-1) === 'request')[0], '100'),
  );
  await page.getByRole('gridcell', { name: 'request', exact: true }).click();
  await page.getByRole('button', { name: 'Only its slowest 1%' }).click();
  await page.shows('#totals', /^[345]\d samples/);
  await page.pointAt('#flame canvas', '[mark] request');
});

test('the table of spans leads to what one of them did, with or without the kernel', async (t) => {
  const page = await open(t, url);
  await page.tab('Spans');
  await page.doubleClick(page.getByRole('gridcell', { name: 'id=99 user="<b>ann"' }));
  await page.shows('#chips', /Inside request id=99 user="<b>ann" \(\d+\.?\d* ms\)/);
  await page.shows('#totals', /^[345]\d samples/);
  const answer = page.waitForResponse(/api\/tree.*noKernel=1/);
  await page.getByLabel('No kernel').check();
  assert.doesNotMatch(await (await answer).text(), /do_syscall_64/);
  await page.pointAt('#flame canvas', 'slow_path');
});
