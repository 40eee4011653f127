// Functions that share a name or most of one, and a profile in bytes.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { after, test } from 'node:test';
import { serve } from '../../xtask/browser/driver.js';
import { eventually, open } from './support.js';

const LONG = `engine::Pipeline<${'std::vector<long>, '.repeat(20)}int>::validate()`;
const sample = (process, frames) =>
  `${process} 1 1.0: 1000000 cpu-clock:\n${frames.map((frame) => `\t10 ${frame}\n`).join('')}\n`;
const samples = [
  sample('shop', ['init (/lib/cart.so)', 'from_cart (/bin/shop)', 'main (/bin/shop)']).repeat(5),
  sample('shop', ['init (/lib/pay.so)', 'from_pay (/bin/shop)', 'main (/bin/shop)']).repeat(3),
  sample('db', [`${LONG} (/bin/db)`, 'main (/bin/db)', 'boot (/bin/db)']).repeat(2),
];
writeFileSync('names.txt', `Warning: not a sample\n${samples.join('')}`);

async function both(file) {
  execFileSync(process.env.RPROF, ['export', file, '-o', `${file}.html`], { stdio: 'ignore' });
  const { url, stop } = await serve(['view', file, '--listen', '0']);
  after(stop);
  return { server: url, file: `file://${process.cwd()}/${file}.html` };
}
const [names, heap] = [await both('names.txt'), await both('heap.pb.gz')];

const shown = (page, expected) =>
  eventually(async () =>
    assert.deepEqual(
      (await page.rows()).map((row) => row.at(-2)),
      expected,
    ),
  );

for (const source of ['server', 'file']) {
  test(`${source}: callers are those of the function that was chosen, and of no namesake`, async (t) => {
    const page = await open(t, names[source]);
    await page.shows('#notices', /skipped 1 line/);
    await page.clickFrame('init (pay.so)');
    await page.getByRole('button', { name: 'Callers' }).click();
    await shown(page, ['init (pay.so)', 'from_pay', 'main']);
    await page.tab('Functions');
    await page.doubleClick(page.getByRole('row', { name: /main.*db/ }));
    await shown(page, ['main', 'boot']);
  });

  test(`${source}: a long name shows its method`, async (t) => {
    const page = await open(t, names[source]);
    for (const tab of ['Call tree', 'Functions']) {
      await page.tab(tab);
      await page.shows('.panel:not([hidden]) tbody', /engine::Pipeline<…>::validate\(\)/);
    }
  });

  test(`${source}: a heap has its own menu, and is in bytes`, async (t) => {
    const page = await open(t, heap[source]);
    await page.shows('#totals', /^[\d.]+ MB of live memory/);
    const menu = await page.locator('#weight option').allInnerTexts();
    assert.deepEqual(menu, ['Allocations', 'Allocated memory', 'Live objects', 'Live memory']);
    await page.mouse.move(...(await page.pointAt('#flame canvas', 'main.hold')));
    await page.shows('#tooltip', /Total [\d.]+ MB/);
    await page.selectOption('#weight', 'live-objects');
    await page.tab('Functions');
    await page.shows('#table thead', /Self objects/);
  });
}
