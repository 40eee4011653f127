// A recording of `hot_lines`.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { eventually, view } from './support.js';

test('a frame leads to its lines, and those to their instructions', async (t) => {
  const page = await view(t, ['a.rprof']);
  await page.menuOf('digest', 'Source');
  await page.shows(
    '#source .hottest',
    /[4-7]\d\.\d%\s+[4-7]\d\.\d%.*\s10\s+SPIN\(600000\); \/\* own \*\//s,
  );
  await page.shows('#source', /<b>No markup<\/b>/);
  await page.getByLabel('Instructions').check();
  await page.shows('#source', /hot_lines\.c:12\s+flush\(\);[^]*<flush>/);
  const jump = page.locator('#source .jump').first();
  const [, target] = /0x(\w+)$/.exec(await jump.innerText());
  await jump.click();
  await eventually(async () =>
    assert.equal(await page.getAttribute('#source [aria-selected="true"]', 'data-address'), target),
  );
});

test('without a token there are numbers, and the reason', async (t) => {
  const page = await view(t, ['a.rprof', '--no-token'], {
    fragment: '#view=source&function=digest',
  });
  await page.shows('#source', /Under --no-token[^]*%/);
  assert.doesNotMatch(await page.innerText('#source'), /SPIN/);
});
