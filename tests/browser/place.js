// The page keeps the user's place, its keys and its controls.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { eventually, open, same, view, writeSamples } from './support.js';

const deep = Array.from({ length: 90 }, (_, level) => `handle_request_level_${level}`).join(';');
writeSamples('a.txt', 400, (tick) => [
  ['app', 1, tick < 20 ? 'main;rare;rarer;rarest' : `${deep};${tick % 2 ? 'left' : 'right'}`],
]);

test('a deep zoom is scrolled to after a reload, Back and a pasted URL', async (t) => {
  const page = await view(t, ['a.txt']);
  await page.pointAt('#flame canvas', 'all');
  await page.$eval('#flame', (panel) => panel.scrollTo(0, 1e5));
  await page.clickFrame('left');
  const isShown = (it) =>
    eventually(async () => {
      const painted = await it.painted();
      assert.ok(painted.includes('left') && !painted.includes('right'), painted.join());
    });
  await isShown(page);
  await isShown(await open(t, page.url()));
  await page.reload();
  await isShown(page);
  await page.$eval('#flame', (panel) => panel.scrollTo(0, 0));
  await page.clickFrame('all');
  await page.pointAt('#flame canvas', 'main');
  await page.goBack();
  await isShown(page);
});

test('the call tree keeps its open rows', async (t) => {
  const page = await view(t, ['a.txt'], { fragment: '#view=tree' });
  for (const name of [/main/, /rare\b/])
    await page.getByRole('row', { name }).locator('.twist').click();
  await page.tab('Functions');
  await page.goBack();
  await page.shows('#tree', /rarer/);
  await page.reload();
  await page.shows('#tree', /rarer/);
  assert.doesNotMatch(await page.innerText('#tree'), /rarest/);
});

test('keys work after a click on a control, and Back undoes a search but not the theme', async (t) => {
  const page = await view(t, ['a.txt'], { colorScheme: 'dark' });
  const focused = () => page.evaluate(() => document.activeElement.id);
  await page.pointAt('#flame canvas', 'all');
  await page.keyboard.press('/');
  await page.keyboard.type('rare');
  await page.shows('#matched', /5\.0% matches/);
  await page.click('#theme');
  await page.goBack();
  await same(() => page.inputValue('#search'), '');
  assert.equal(await page.getAttribute('html', 'class'), '');
  for (const use of [() => page.tab('Functions'), () => page.locator('#by').focus()]) {
    await use();
    await page.keyboard.press('/');
    await same(focused, 'search');
  }
});

test('a narrow window has whole names, and every control on the screen', async (t) => {
  const page = await view(t, ['a.txt'], {
    fragment: '#view=tree',
    viewport: { width: 1024, height: 700 },
  });
  await page.shows('#tree', /level_89/);
  const cut = await page.$$eval(
    '#tree td.name',
    (cells) => cells.filter((it) => it.scrollWidth > it.clientWidth).length,
  );
  const [search, weight] = await Promise.all(
    ['#search', '#weight'].map((it) => page.locator(it).boundingBox()),
  );
  assert.deepEqual([cut, search.y], [0, weight.y]);

  await page.setViewportSize({ width: 760, height: 700 });
  await page.$eval('#probes', (dialog) => dialog.showModal());
  const outside = await page.$$eval(
    ':is(body > header, #tabs, nav, dialog) :is(button, input, select, a)',
    (all) =>
      all
        .filter((it) => {
          const { left, right } = it.getBoundingClientRect();
          return left < 0 || right > innerWidth;
        })
        .map((it) => it.outerHTML),
  );
  assert.deepEqual(outside, []);
});
