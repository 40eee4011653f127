// Four seconds at 100 Hz. `shop` parses for one and then sorts for three, and a process with a
// hostile name runs for the last one.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { after, test } from 'node:test';
import { serve } from '../../xtask/browser/driver.js';
import { eventually, open, report, same } from './support.js';

const MARKUP = '</script><img src=x onerror=window.hacked=1>';
const sample = (name, tid, tick, stack) =>
  `${name} ${tid} [000] ${(100 + tick / 100).toFixed(6)}: 10000000 cpu-clock:\n` +
  `${stack.map((frame) => `\t10 ${frame} (/app)\n`).join('')}\n`;
const ticks = Array.from({ length: 400 }, (_, tick) => [
  sample('shop', 1, tick, [
    'compare',
    tick < 100 ? 'text::Reader::parse' : 'shop::Cart::sort',
    'main',
  ]),
  tick >= 300 ? sample('<i>db', 2, tick, [MARKUP, 'main']) : '',
]);
writeFileSync('known.txt', ticks.flat().join(''));
execFileSync(process.env.RPROF, ['export', 'known.txt', '-o', 'known.html'], { stdio: 'ignore' });
const { url, stop } = await serve(['view', 'known.txt', '--listen', '0']);
after(stop);

const sorted = (page) => async () => (await page.painted()).sort();
const column = (page, index) => async () => (await page.rows()).map((row) => row.at(index));

for (const [source, address] of Object.entries({
  server: url,
  file: `file://${process.cwd()}/known.html`,
})) {
  test(`${source}: the flame graph zooms, searches, inverts and groups`, async (t) => {
    const page = await open(t, address);
    await page.mouse.move(...(await page.pointAt('#flame canvas', 'shop::Cart::sort')));
    await page.shows('#tooltip', /Total 3\.00 s \(60\.0%\)/);
    await page.clickFrame('shop::Cart::sort');
    const zoomed = ['all', 'shop', 'main', 'shop::Cart::sort', 'compare'];
    await same(page.painted, zoomed);
    await page.reload();
    await same(page.painted, zoomed);
    await page.goBack();
    await page.pointAt('#flame canvas', 'text::Reader::parse');

    await page.keyboard.press('/');
    await page.keyboard.type('PAR');
    await page.shows('#matched', /80\.0% matches \(4\.00 s\)/);
    await page.keyboard.press('Escape');
    await page.keyboard.press('i');
    await eventually(async () => assert.deepEqual((await page.painted()).slice(2, 3), ['compare']));
    await page.keyboard.press('i');
    await page.selectOption('#by', 'package');
    await eventually(async () => assert.ok((await page.painted()).includes('text')));
  });

  test(`${source}: tables sort, and lead to callers by the keyboard`, async (t) => {
    const page = await open(t, address);
    await page.tab('Functions');
    await eventually(async () =>
      assert.deepEqual((await page.rows())[0], [
        '80.0%',
        '80.0%',
        '4.00 s',
        '4.00 s',
        'compare',
        'app',
      ]),
    );
    await page.getByRole('button', { name: 'Total', exact: true }).click();
    await eventually(async () =>
      assert.deepEqual((await column(page, -2)()).slice(0, 3), [
        'main',
        'compare',
        'shop::Cart::sort',
      ]),
    );
    for (const key of ['ArrowDown', 'ArrowDown', 'Enter']) await page.locator('#table').press(key);
    await same(
      async () => (await page.rows()).map((row) => `${row[0]} ${row[2]}`),
      [
        '80.0% compare',
        '60.0% shop::Cart::sort',
        '60.0% main',
        '20.0% text::Reader::parse',
        '20.0% main',
      ],
    );

    await page.keyboard.press('2');
    await eventually(async () => assert.equal((await page.rows()).length, 9));
    for (const key of ['ArrowDown', 'ArrowLeft']) await page.keyboard.press(key);
    await same(column(page, -2), ['shop', '<i>db', 'main', MARKUP]);
  });

  test(`${source}: names stay text everywhere`, async (t) => {
    const page = await open(t, address);
    await page.getByRole('button', { name: 'Threads of <i>db' }).click();
    await page.shows('#labels', /<i>db \(2\)/);
    await page.clickFrame('<i>db');
    await page.clickFrame(MARKUP);
    await page.mouse.move(...(await page.pointAt('#flame canvas', MARKUP)));
    await page.shows('#tooltip', /<img src=x/);
    await page.getByRole('button', { name: 'Callers', exact: true }).click();
    await same(column(page, -2), [MARKUP, 'main']);
    await page.tab('Lines');
    await page.shows('#table', /<img src=x/);
    assert.equal(
      await page.evaluate(() => window.hacked ?? document.querySelectorAll('img, i').length),
      0,
    );
  });
}

test('a range and a pick narrow everything below, stay in the URL, and are what is saved', async (t) => {
  const page = await open(t, url);
  await page.shows('#totals', /500 samples/);
  await page.drag(0.02, 0.2);
  await same(sorted(page), ['all', 'compare', 'main', 'shop', 'text::Reader::parse']);
  await page.shows('#totals', /^7[1-3] samples/);
  await page.locator('#labels').getByRole('button', { name: '<i>db', exact: true }).click();
  await page.shows('#empty', /No samples in this selection/);
  await page.keyboard.press('Escape');
  await page.shows('#totals', /^100 samples/);

  const copy = await open(t, page.url());
  await same(sorted(copy), [MARKUP, '<i>db', 'all', 'main']);
  assert.deepEqual(
    report(await copy.save()).map((row) => [row.name, row.samples]),
    [
      [MARKUP, 100],
      ['main', 100],
    ],
  );
});

test('zooming the timeline narrows the panel too', async (t) => {
  const page = await open(t, url);
  await page.shows('#totals', /500 samples/);
  for (const key of ['+', 'a']) await page.keyboard.press(key);
  await page.shows('#totals', /^(199|200|201) samples in 2\.0 s/);
  await page.keyboard.press('0');
  await page.shows('#totals', /500 samples/);
});

test('the theme follows the system until it is chosen', async (t) => {
  const page = await open(t, url, { colorScheme: 'dark' });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await same(background, 'rgb(22, 24, 29)');
  await page.keyboard.press('t');
  await same(background, 'rgb(255, 255, 255)');
});

test('cut stacks and a cut file are shown plainly, and sums have no timeline', async (t) => {
  writeFileSync('cut.folded', 'app;main 3\napp;[truncated: no unwind info];work 1\n');
  execFileSync(
    'sh',
    ['-c', '$RPROF export cut.folded -o a.rprof; head -c -1 a.rprof > cut.rprof'],
    { stdio: 'ignore' },
  );
  const server = await serve(['view', 'cut.rprof', '--listen', '0']);
  t.after(server.stop);
  const page = await open(t, server.url);
  await page.shows('#notices', /cut short/);
  await page.shows('.flawed #troubles', /1 truncated: no unwind info/);
  await page.pointAt('#flame canvas', '[truncated: no unwind info]');
  assert.equal(await page.isVisible('#timeline'), false);
});
