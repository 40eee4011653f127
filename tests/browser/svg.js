// The flame graph's SVG file, in a small window.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { eventually, open } from './support.js';

const LONG = `engine::Pipeline<${'std::vector<long>, '.repeat(20)}int>::validate()`;
const HOSTILE = ']]></title><script>throw 1</script>';
const hair = Array.from({ length: 400 }, (_, depth) => `deep${depth}`).join(';');
const STACKS = `main;shop::Cart::total(long);shop::Cart::total(long) 200
main;shop::Cart::total(long);vfs_read_[k] 300
main;serve_[j];shop::Cart::total(long) 100
main;serve_[j] 249
main;${LONG} 100
main;${HOSTILE} 50
main;${hair} 1
`;

async function graph(t, stacks) {
  writeFileSync('a.folded', stacks);
  execFileSync(process.env.RPROF, ['export', 'a.folded', '-o', 'a.svg'], { stdio: 'ignore' });
  const page = await open(t, `file://${process.cwd()}/a.svg`, {
    viewport: { width: 1280, height: 800 },
  });
  const box = (name) =>
    page
      .locator('#frames g')
      .filter({ hasText: `${name} (` })
      .first()
      .locator('rect');
  const search = async (text) => {
    page.once('dialog', (dialog) => dialog.accept(text));
    await page.keyboard.press('Control+f');
    return page.textContent('#matched');
  };
  return { page, box, search };
}

async function assertInWindow(locator) {
  const { x, y, width, height } = await locator.boundingBox();
  assert.ok(x >= 0 && y >= 0 && x + width <= 1280 && y + height <= 800, `${locator} at ${x}, ${y}`);
}

test('the wide part, the search and its share are on the first screen, however deep a stack goes', async (t) => {
  const { page, box, search } = await graph(t, STACKS);
  await search('serve');
  const header = ['#title', '#search', '#matched', '#legend'].map((id) => page.locator(id));
  for (const it of [box('main'), box('vfs_read'), ...header]) await assertInWindow(it);
  await page.mouse.wheel(0, 3000);
  await eventually(async () => assert.ok((await box('main').boundingBox()).y < 0));
  await eventually(() => Promise.all(header.map(assertInWindow)));
});

test('search takes text in any case, and only looks at names', async (t) => {
  const { page, search } = await graph(t, STACKS);
  for (const [text, share] of [
    ['shop::Cart::total(long)', 60],
    [' SHOP::cart::TOTAL(long) ', 60],
    [LONG, 10],
    [HOSTILE, 5],
    ['samples', 0],
    ['%', 0],
    ['.*', 0],
  ]) {
    assert.equal(await search(text), `Matched: ${share}%`, text);
  }
  await search('total');
  assert.equal(await page.locator('.match').count(), 3);
  await page.click('#search');
  assert.deepEqual(
    [await page.locator('.match').count(), await page.textContent('#matched')],
    [0, ''],
  );
});

test('a share is of the whole graph, after a zoom and after a reload', async (t) => {
  const { page, box, search } = await graph(t, STACKS);
  const width = async (name) => (await box(name).boundingBox()).width;
  const whole = await width('all');
  await search('total');
  await box('shop::Cart::total(long)').click();
  await page.mouse.move(0, 0);
  assert.ok(Math.abs((await width('vfs_read')) - 0.6 * whole) < 2);
  assert.equal(await box('serve').isVisible(), false);
  assert.equal(await page.textContent('#matched'), 'Matched: 60%');
  await page.click('#unzoom');
  assert.ok(Math.abs((await width('vfs_read')) - 0.3 * whole) < 2);
  await box('serve').click();
  await page.reload();
  assert.equal(await page.textContent('#matched'), '');
  assert.equal(await search('total'), 'Matched: 60%');
});

test('search says how much it cannot see', async (t) => {
  const thin = Array.from({ length: 10000 }, (_, it) => `main;f${it};malloc 1\n`).join('');
  const { search } = await graph(t, `${thin}main;malloc 10000\n`);
  assert.equal(await search('malloc'), 'Matched: 50%, and up to 50% in frames too thin to draw');
  assert.equal(await search('main'), 'Matched: 100%');
});

test('managed, native and kernel frames have the colours that the legend gives', async (t) => {
  const { page, box } = await graph(t, STACKS);
  const strongest = (fill) => {
    const channels = fill.match(/\d+/g).map(Number);
    return channels.indexOf(Math.max(...channels));
  };
  const legend = await page.$$eval('#legend rect', (swatches) =>
    swatches.map((it) => [it.nextElementSibling.textContent, it.getAttribute('fill')]),
  );
  const seen = new Set();
  for (const [kind, name] of Object.entries({
    managed: 'serve',
    native: 'main',
    kernel: 'vfs_read',
  })) {
    const channel = strongest(await box(name).getAttribute('fill'));
    assert.equal(channel, strongest(new Map(legend).get(kind)), kind);
    seen.add(channel);
  }
  assert.equal(seen.size, 3);
});
