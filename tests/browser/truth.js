// What the page shows and saves is what was selected, and it denies nothing that is there.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { eventually, open, report, same, view, writeSamples } from './support.js';

writeSamples('a.txt', 400, (tick) => [
  ['shop', 4321, `main;shop::Cart::add;${tick % 2 ? 'sys_write' : 'text::Reader::parse'}`],
]);
const names = (page) => async () => (await page.rows()).map((row) => row.at(-2));

test('Save keeps the time on the screen, and every frame', async (t) => {
  const page = await view(t, ['a.txt'], { fragment: '#shown=1005_3005&noKernel=1&view=threads' });
  await page.shows('#totals', /^200 samples/);
  await page.shows('#chips', /No kernel/);
  const saved = report(await page.save());
  const samples = (name) => saved.find((row) => row.name === name).samples;
  assert.deepEqual([samples('main'), samples('sys_write')], [200, 100]);
});

test('sixteen deep threads are sixteen columns', async (t) => {
  const deep = Array.from({ length: 500 }, (_, level) => `f${level}`).join(';');
  writeSamples('deep.txt', 3, () =>
    Array.from({ length: 16 }, (_, at) => ['app', `1/${at + 1}`, deep]),
  );
  const page = await view(t, ['deep.txt'], { fragment: '#threads=1' });
  await same(async () => (await page.painted()).filter((it) => it === 'f3').length, 16);
});

test('Callers and Lines are of the function or the class that is selected', async (t) => {
  const page = await view(t, ['a.txt']);
  await page.tab('Functions');
  await page.doubleClick(page.getByRole('row', { name: /sys_write/ }));
  await same(names(page), ['sys_write', 'shop::Cart::add', 'main']);
  await page.tab('Functions');
  await page.getByRole('row', { name: /parse/ }).click();
  await page.tab('Callers');
  await same(names(page), ['text::Reader::parse', 'shop::Cart::add', 'main']);

  await page.tab('Functions');
  await page.selectOption('#by', 'class');
  await page.getByRole('gridcell', { name: 'text::Reader', exact: true }).click();
  await page.tab('Callers');
  await same(async () => (await names(page)()).slice(0, 2), ['text::Reader', 'shop::Cart']);
  await page.tab('Lines');
  await page.shows('#table', /text::Reader::parse/);
});

test('a file’s tables have every function that its flame graph has', async (t) => {
  writeSamples('wide.txt', 1000, (tick) => [
    ['app', 1, tick < 887 ? `start;main;dispatch;leaf${tick}` : 'start;main;other'],
  ]);
  execFileSync(process.env.RPROF, ['export', 'wide.txt', '-o', 'wide.html'], { stdio: 'ignore' });
  const page = await open(t, `file://${process.cwd()}/wide.html`);
  await page.menuOf('main', 'Callers');
  await same(names(page), ['main', 'start']);
  await page.shows('#callees', /88\.7%.*dispatch/s);
  await page.tab('Functions');
  for (const [name, share] of Object.entries({ dispatch: '88.7%', leaf886: '0.1%' })) {
    await page.fill('#search', name);
    await same(async () => (await page.rows()).map((row) => [row[1], row.at(-2)]), [[share, name]]);
  }
  await page.doubleClick(page.getByRole('row', { name: /leaf886/ }));
  await eventually(async () =>
    assert.deepEqual((await names(page)()).slice(0, 2), ['leaf886', 'dispatch']),
  );
});

test('a search finds a thread by its id, and an empty view says why it is', async (t) => {
  const page = await view(t, ['a.txt'], { fragment: '#view=threads&search=4321' });
  await page.shows('#matched', /1 matching row/);
  await page.fill('#search', '1234');
  await page.shows('#empty', /Nothing here matches “1234”/);
  await page.goto(page.url().replace(/#.*/, '#transform=drop:function:main'));
  await page.shows('#empty', /No stack is left after the transforms/);
});
