// A recording of `game`, with blocked time.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { after, test } from 'node:test';
import { serve } from '../../xtask/browser/driver.js';
import { eventually, open, report, same } from './support.js';

const { url, stop } = await serve(['view', 'a.rprof', '--listen', '0']);
after(stop);
const frames = report('a.rprof', '--view', 'frames');
const [slow] = frames;
const [from, to] = [slow.start_ns / 1e6, (slow.start_ns + slow.wall_ns) / 1e6];
const saver = report('a.rprof', '--view', 'threads').find((it) => it.name === 'saver');

async function paintsOnly(page, name, other) {
  await eventually(async () => {
    const painted = await page.painted();
    assert.ok(painted.includes(name) && !painted.includes(other), painted.join());
  });
}

async function tooltipIn(page, row, pattern, across) {
  await eventually(async () => {
    await page.mouse.move(0, 0);
    await page.mouse.move(...(await page.inRow(row, across)));
    assert.match(await page.innerText('#tooltip'), pattern);
  });
}

test('a double click shows one span, though another has its name and its odd tags', async (t) => {
  const page = await open(t, `${url}#view=spans&search=load`);
  await page.shows('#matched', /2 matching rows/);
  await page.doubleClick(page.locator('#table tbody tr').first());
  await paintsOnly(page, 'load_map', 'load_sounds');
});

test('a double click on a span pauses a live run', async (t) => {
  const game = spawn('./game', ['60000']);
  t.after(() => game.kill());
  await once(game.stdout, 'data');
  const server = await serve(['live', '-p', `${game.pid}`, '--listen', '0']);
  const page = await open(t, `${server.url}#view=spans&search=update`);
  t.after(server.stop);
  await page.shows('#empty', /nothing ran/);
  game.stdin.end();
  await page.shows('#matched', /200 matching rows/);
  await page.doubleClick(await page.cell('id=1200'));
  await page.shows('#connection', /Paused/);
  await paintsOnly(page, 'rebuild_world', 'move_things');
});

test('a property lies over its own frame, and dips and small values show', async (t) => {
  await tooltipIn(await open(t, `${url}#shown=${from}_${to}`), 'draws', /\n5,000\n/);
  const dip = frames.toSorted((a, b) => a.start_ns - b.start_ns)[150];
  const page = await open(t, url, { viewport: { width: 500, height: 900 } });
  await page.shows('#labels', /loss[^\n]*\s+up to 0\.0004/);
  const [{ duration_ns: length }] = report('a.rprof', '--view', 'summary');
  const seen = new Set();
  const [x, y] = await page.inRow('fps', (dip.start_ns + dip.wall_ns) / length);
  for (let offset = -6; offset <= 6; offset++) {
    await page.mouse.move(x + offset, y);
    seen.add((await page.innerText('#tooltip')).split('\n')[1]);
  }
  assert.ok(seen.has('10 to 60') && seen.has('60'), [...seen].join());
});

test('a function’s share is the same in Functions and in Callers', async (t) => {
  const page = await open(t, `${url}#view=flat&search=move_things`);
  await page.shows('#matched', /1 matching row/);
  const [[, share]] = await page.rows();
  await page.doubleClick(page.locator('#table tbody tr'));
  await page.shows('#callees', /move_things/);
  assert.equal((await page.rows())[0][0], share);
});

test('a search finds tags as they are shown, and the oldest of 60,000 log lines', async (t) => {
  const page = await open(t, `${url}#view=spans&search=id%3D1200`);
  await page.shows('#matched', /^1 matching row/);
  await page.tab('Log');
  await page.fill('#search', 'step 0.7;');
  await page.shows('#table tbody', /^[^\n]*step 0\.7;[^\n]*\n?$/);
});

test('a span and a log line lead to the timeline, and back to their rows', async (t) => {
  for (const [view, search, label, back, row] of [
    ['spans', 'id%3D1200', 'update', 'Show in Spans', /id=1200/],
    ['frames', `${slow.id}`, 'tick', 'Show in Frames', /tick/],
  ]) {
    const page = await open(t, `${url}#view=${view}&search=${search}`);
    await page.locator('#table tbody tr').first().click();
    await page.press('Zoom in on it');
    await page.tab('Flame graph');
    const { x, width } = await page.locator('#graphs').boundingBox();
    const bar = await eventually(
      async () =>
        (await page.written('#graphs')).find(
          (it) => it.text === label && Math.abs(it.x / width - 1 / 3) < 0.02,
        ) ?? assert.fail(),
    );
    await page.mouse.click(x + width / 2, (await page.locator('#graphs').boundingBox()).y + bar.y);
    await page.press(back);
    await page.shows('#table [aria-selected="true"]', row);
  }
  const page = await open(t, `${url}#view=logs&search=step+100.0%3B`);
  await page.doubleClick(page.locator('#table tbody tr'));
  await eventually(async () => {
    const [start, end] = /shown=([\d.]+)_([\d.]+)/.exec(page.url()).slice(1).map(Number);
    assert.ok(end - start < 21 && start > from && start < to && end > to - 1, page.url());
  });
});

test('a blocked stretch tells its length, kind, stack and waker, and its row leads to it', async (t) => {
  const page = await open(t, `${url}#shown=${from}_${to}`);
  await page.shows('#legend', /Waiting/);
  await tooltipIn(page, 'saver', /Waiting 100%/);
  await page.mouse.click(...(await page.inRow('saver')));
  const told = /lock[^]*\d ms · Woken by game[^]*save_game[^]*rebuild_world/i;
  await page.shows('#inspector', told);
  await page.press('Show in Waits');
  await page.shows('#table', /save_game/);

  const other = await open(t, `${url}#view=waits&search=save_game`);
  await other.doubleClick(other.locator('#table tbody tr'));
  await other.shows('#inspector', told);
  await eventually(async () =>
    assert.match(other.url(), new RegExp(`place=[\\d._]+_${saver.tid}`)),
  );
});

test('the slow frame stands out, and a drag in the histogram picks the slow call', async (t) => {
  const page = await open(t, `${url}#view=frames`);
  await page.shows('#lengths', /tick: 200 frames[^]*took over twice the median/);
  const [{ duration_ns: length }] = report('a.rprof', '--view', 'summary');
  const box = await page.locator('#lengths canvas').boundingBox();
  await page.mouse.click(box.x + (box.width * (from + to) * 5e5) / length, box.y + 50);
  await paintsOnly(page, 'rebuild_world', 'move_things');

  const marks = await open(t, `${url}#view=marks`);
  await marks.getByRole('gridcell', { name: 'update', exact: true }).click();
  await marks.shows('#lengths', /update: 200 calls/);
  await marks.drag(0.93, 0.999, '#lengths canvas');
  await paintsOnly(marks, 'rebuild_world', 'move_things');
  await marks.shows('#chips', /Inside update of \d/);
});

test('times are by the clock on the ruler and in tooltips, and one can be typed', async (t) => {
  const page = await open(t, url, { timezoneId: 'Asia/Kolkata' });
  const { unixOrigin } = await (await fetch(`${url}api/status`)).json();
  const clock = (millis) =>
    new Date(unixOrigin + millis + 5.5 * 3_600_000).toISOString().slice(11, 23);
  await page.press('Clock');
  await page.pointAt('#ruler', /^\d\d:\d\d:\d\d\.\d+$/);
  await page.fill('#go-to', `${clock(from + 5)} to ${clock(to - 5)}`);
  await page.keyboard.press('Enter');
  await paintsOnly(page, 'rebuild_world', 'move_things');
  await tooltipIn(
    page,
    'CPUs in use',
    new RegExp(`${clock(from).slice(0, 8)}|${clock(to).slice(0, 8)}`),
  );
});

test('a thread that only waits is not said to have left nothing', async (t) => {
  const page = await open(
    t,
    `${url}#range=${from + 20}_${to - 20}&tid=${saver.tid}&weight=cpu&idle=1`,
  );
  await page.shows('#empty', /no CPU time in this selection, but there is wall time/);
  await page.getByRole('button', { name: 'All counters' }).click();
  await page.getByRole('button', { name: 'All counters' }).click();
  await same(async () => /draws/.test(await page.innerText('#labels')), false);
});
