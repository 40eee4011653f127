// Four seconds of `shop`, which parses for one and then sorts, and of `db`. Both call `hash`.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { eventually, open, report, same, view, writeSamples } from './support.js';

const shop = (tick) =>
  tick < 100 ? 'main;parse;hash;mix' : tick < 300 ? 'main;sort;sort;sort;hash' : 'main;sort;swap';
writeSamples('a.txt', 400, (tick) => [
  ['shop', 1, shop(tick)],
  ...(tick % 4 ? [] : [['db', 2, 'serve;hash;seed']]),
]);
const paints = (page, names) => same(async () => (await page.painted()).sort(), names.toSorted());
const shares = (page, panel) => async () =>
  (await page.rows(panel)).map((row) => `${row[0]} ${row.at(-2)}`);

test('transforms are breadcrumbs, which every panel, the URL and Save follow', async (t) => {
  const page = await view(t, ['a.txt']);
  await page.menuOf('serve', 'Drop its samples');
  await page.menuOf('sort', 'Fold all recursion');
  await paints(page, ['all', 'shop', 'main', 'parse', 'hash', 'mix', 'sort', 'hash', 'swap']);
  await page.menuOf('parse', 'Hide it');
  await paints(page, ['all', 'shop', 'main', 'hash', 'mix', 'sort', 'hash', 'swap']);
  await page.menuOf('hash', 'Focus on this function');
  await paints(page, ['all', 'shop', 'hash', 'mix']);
  await page.shows('#chips', /Drop serve\s+Hide parse\s+Focus on hash\s+Recursion folded/);
  await page.shows('#totals', /^300 samples/);

  const copy = await open(t, page.url());
  await copy.tab('Functions');
  await same(shares(copy), ['66.7% hash', '33.3% mix']);
  const saved = report(await copy.save()).map((row) => `${row.name} ${row.samples}`);
  assert.deepEqual(saved.sort(), ['hash 300', 'main 300', 'mix 100', 'parse 100', 'sort 200']);

  await copy.getByRole('row', { name: /mix/ }).click({ button: 'right' });
  await copy.evaluate(
    () => (navigator.clipboard.writeText = async (text) => (window.copied = text)),
  );
  await copy.getByRole('menuitem', { name: 'Copy name' }).click();
  assert.equal(await copy.evaluate(() => window.copied), 'mix');
  await copy.press('Focus on hash ×');
  await copy.shows('#totals', /^400 samples/);
});

test('a transform of a module goes by the frames that are shown', async (t) => {
  const stack = (leaf) =>
    `app 1 1.0: 1000000 cpu-clock:\n\t10 ${leaf}\n\t10 main (/app)\n\t10 __libc_start_main (/lib/libc.so.6)\n\n`;
  writeFileSync('libc.txt', stack('malloc (/lib/libc.so.6)') + stack('work (/app)').repeat(3));
  const page = await view(t, ['libc.txt'], { fragment: '#transform=focus:module:libc.so.6' });
  await paints(page, ['all', 'app', 'malloc']);
  await page.goto(page.url().replace('focus', 'drop'));
  await paints(page, ['all', 'app', 'main', 'work']);
  assert.equal(report(await page.save(), '--view', 'summary')[0].samples, 3);
});

test('callers and callees stand side by side', async (t) => {
  const page = await view(t, ['a.txt', '--fold-recursion']);
  await page.menuOf('hash', 'Callers');
  await same(
    async () => (await shares(page, '#callees')()).sort(),
    ['20.0% mix', '20.0% seed', '80.0% hash'],
  );
  await same(
    async () => (await shares(page, '#callers')()).sort(),
    ['20.0% main', '20.0% parse', '20.0% serve', '40.0% main', '40.0% sort', '80.0% hash'],
  );
  const [left, right] = await Promise.all(
    ['#callers', '#callees'].map((it) => page.locator(it).boundingBox()),
  );
  assert.ok(left.y === right.y && left.x + left.width <= right.x);
});

test('a search steps through its matches, also to one that is deep and thin', async (t) => {
  const deep = Array.from({ length: 120 }, (_, level) => `level${level}`).join(';');
  writeSamples('deep.txt', 4000, (tick) => [
    ['app', 1, tick === 7 ? `${deep};needle` : tick < 2000 ? 'main;needle_too' : deep],
  ]);
  const page = await view(t, ['deep.txt']);
  await page.pointAt('#flame canvas', 'main');
  await page.fill('#search', 'needle');
  await page.shows('#matched', /50\.0% matches/);
  for (const [key, place, name] of [
    ['Enter', 1, 'needle_too'],
    ['Enter', 2, 'needle'],
    ['Shift+Enter', 1, 'needle_too'],
  ]) {
    await page.keyboard.press(key);
    await page.shows('#match-place', new RegExp(`^${place} of 2`));
    await page.pointAt('#flame canvas', name);
  }
  await page.tab('Call tree');
  await page.shows('#tree', /needle_too/);
  await page.press('Previous match');
  await eventually(async () => {
    const { y } = await page
      .locator('#tree [aria-selected="true"]', { hasText: /needle(?!_)/ })
      .boundingBox();
    assert.ok(y > 0 && y < 900);
  });
});

test('the stack chart has a thread’s calls in the order of time', async (t) => {
  const page = await view(t, ['a.txt']);
  await page.tab('Stack chart');
  const { x, width } = await page.locator('#graphs').boundingBox();
  for (const [name, start] of Object.entries({ parse: 0, sort: 0.25, swap: 0.75 })) {
    const [left] = await page.pointAt('#chart canvas', name);
    assert.ok(Math.abs((left - x) / width - start) < 0.015, `${name} is at ${(left - x) / width}`);
  }
  await page.mouse.move(...(await page.pointAt('#chart canvas', 'sort')));
  await page.shows('#tooltip', /(2\.99|3\.00) s/);
  await page.selectOption('#chart-thread', '2');
  await eventually(async () => {
    assert.ok(!(await page.written('#chart canvas')).some(({ text }) => text === 'parse'));
  });
});

test('bursts that are narrower than a pixel keep their share of the stack chart', async (t) => {
  writeSamples('bursts.txt', 8000, (tick) => [['app', 1, tick % 4 ? 'main;steady' : 'main;burst']]);
  const page = await view(t, ['bursts.txt']);
  const chart = new URL('api/chart?width=100', page.url());
  const { boxes, labels } = await (await fetch(chart)).json();
  const bursts = boxes.filter(([, , , label]) => labels[label][0] === 'burst');
  assert.ok(boxes.length <= 101);
  assert.ok(Math.abs(bursts.length - 25) <= 1, `${bursts.length}`);
});

/** Whether the frame is drawn more red than blue, or the other way round. */
async function hue(page, name) {
  await page.pointAt('#flame canvas', name);
  const [red, , blue] = await page.$eval(
    '#flame canvas',
    (canvas, wanted) => {
      const { x, y } = canvas.written.find(({ text }) => text === wanted);
      return [...canvas.getContext('2d').getImageData(x + 80, y, 1, 1).data];
    },
    name,
  );
  return red > blue + 20 ? 'red' : blue > red + 20 ? 'blue' : 'grey';
}

test('two ranges, or two files, are compared in red and blue', async (t) => {
  const stackAt = (isLate) => (tick) => [
    ['app', 1, tick % 4 < (isLate(tick) ? 3 : 1) ? 'main;grew' : 'main;shrank'],
  ];
  writeSamples(
    'both.txt',
    400,
    stackAt((tick) => tick >= 200),
  );
  writeSamples(
    'old.txt',
    200,
    stackAt(() => false),
  );
  writeSamples(
    'new.txt',
    200,
    stackAt(() => true),
  );
  const ranges = await view(t, ['both.txt']);
  await ranges.pointAt('#flame canvas', 'grew');
  await ranges.drag(0.05, 0.25);
  await ranges.press('Compare');
  await ranges.drag(0.55, 0.95);
  const typed = await view(t, ['both.txt']);
  await typed.pointAt('#flame canvas', 'grew');
  await typed.locator('#go-to').pressSequentially('0.2 s to 1 s\n');
  await typed.press('Compare');
  await typed.fill('#go-to', '2.2 to 3.8');
  await typed.keyboard.press('Enter');
  const files = await view(t, ['new.txt', '--baseline', 'old.txt']);
  for (const page of [ranges, typed, files]) {
    await page.shows('#chips', /Compared with/);
    await same(
      () => Promise.all(['main', 'grew', 'shrank'].map((it) => hue(page, it))),
      ['grey', 'red', 'blue'],
    );
  }
  await files.mouse.move(...(await files.pointAt('#flame canvas', 'grew')));
  await files.shows('#tooltip', /Total 1\.50 s \(75\.0%\), \+1\.00 s/);
});

test('tracks are found and pinned, also beyond the busiest fifty', async (t) => {
  const crowd = Array.from({ length: 70 }, (_, at) => [`busy${at}`, 10 + at, 'main']);
  writeSamples('crowd.txt', 20, (tick) => (tick === 5 ? [['quiet', 4242, 'main']] : crowd));
  const page = await view(t, ['crowd.txt']);
  await page.shows('#labels', /and 21 quieter processes/);
  await page.fill('#track-search', '4242');
  await page.shows('#labels', /^CPUs in use[^▸▾]*[▸▾]\s*quiet[^]*quiet \(4242\)/);
  await page.press('Pin quiet (4242)');
  await page.fill('#track-search', '');
  await page.shows('#labels', /^CPUs in use\s+up to [\d.]+\s+quiet \(4242\)[^]*busy/);
  await page.shows('#legend', /On a CPU/);
});
