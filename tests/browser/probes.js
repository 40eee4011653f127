// A live run of `on_demand`, which calls a function when it is told to, and `deep_throws`.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { after, test } from 'node:test';
import { serve } from '../../xtask/browser/driver.js';
import { eventually, open, view } from './support.js';

const target = spawn('./on_demand');
after(() => target.kill());
await once(target.stdout, 'data');

test('a counter is enabled, read, reset and disabled', async (t) => {
  const { url, stop } = await serve(['live', '-p', String(target.pid), '--listen', '0']);
  t.after(stop);
  const page = await open(t, url);
  await page.getByRole('button', { name: 'Count or time…' }).click();
  const enable = async (name) => {
    await page.getByLabel('Function or type').fill(name);
    await page.getByRole('button', { name: 'Enable' }).click();
  };
  await enable('<b>tikc');
  await page.shows('#probe-message', /cannot count `<b>tikc`: no such function/);
  await enable('tick');
  await page.shows('#probe-list', /count tick\s+0 calls/);
  target.stdin.write('tick 1234\n');
  await page.shows('#probe-list', /1,234 calls/);
  await page.getByRole('button', { name: 'Reset' }).click();
  await page.shows('#probe-list', /\s0 calls/);
  await page.getByRole('button', { name: 'Disable' }).click();
  await page.shows('#probe-list', /Nothing is enabled/);

  await page.keyboard.press('Escape');
  await page.tab('Probes');
  await eventually(async () => assert.equal((await page.rows())[0][0], '1,234'));
});

test('the dialog has the hint for a misspelt type', async (t) => {
  const thrower = spawn('./deep_throws', ['60000']);
  t.after(() => thrower.kill());
  await once(thrower.stdout, 'data');
  const { url, stop } = await serve(['live', '-p', String(thrower.pid), '--listen', '0']);
  const page = await open(t, url);
  t.after(stop);
  await page.press('Count or time…');
  await page.selectOption('#probe-kind', 'exceptions');
  await page.getByLabel('Function or type').fill('std::out_of_rnage');
  await page.press('Enable');
  await page.shows('#probe-list', /out_of_rnage/);
  thrower.stdin.end();
  await page.shows('#probes', /std::out_of_range/);
});

test('throws are told apart by their callers, and lead to their places', async (t) => {
  execFileSync(
    process.env.RPROF,
    'record --exceptions -o throws.rprof -- ./deep_throws 0'.split(' '),
    { stdio: 'ignore' },
  );
  const page = await view(t, ['throws.rprof'], { fragment: '#view=throws' });
  await page.shows('#table', /read_orders[^]*read_config/);
  await page.doubleClick(page.getByRole('row', { name: /read_orders/ }));
  await page.shows('#inspector', /Next \(1 of 2 throws\)[^]*check<0>[^]*read_orders[^]*main/);

  await page.goto(page.url().replace(/#.*/, '#view=throws&transform=focus:function:read_config()'));
  await eventually(async () =>
    assert.deepEqual(
      (await page.rows()).map(([count]) => count),
      ['1'],
    ),
  );
  await page.goto(`${page.url()}&transform=drop:function:main`);
  await page.shows('#empty', /There are no throws in this selection/);
});
