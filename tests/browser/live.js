// A real program, which works for 10 ms and sleeps for 30 in turn once it is released.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from '../../xtask/browser/driver.js';
import { eventually, open, report } from './support.js';

function startProgram(t) {
  const program = spawn('./work_and_sleep', ['100000'], { stdio: ['pipe', 'ignore', 'ignore'] });
  t.after(() => program.kill());
  return program;
}

const samples = async (page) =>
  Number((await page.innerText('#totals')).split(' ')[0].replace(',', ''));

test('it explains an empty run, follows, pauses, and finds the next run by itself', async (t) => {
  const program = startProgram(t);
  const live = (address) =>
    serve(['live', '-p', `${program.pid}`, '--listen', address], { RPROF_TOKEN: 'fixed' });
  const first = await live('0');
  const page = await open(t, first.url);
  await page.shows('#empty', /nothing ran on a CPU.*--off-cpu/);
  program.stdin.end();
  await page.pointAt('#flame canvas', 'work_for');
  await page.shows('#connection', /Live/);

  await page.keyboard.press('Space');
  await page.shows('#connection', /Paused/);
  await sleep(1000);
  const paused = await samples(page);
  await sleep(1000);
  assert.equal(await samples(page), paused);
  await page.click('#pause');
  await eventually(async () => assert.ok((await samples(page)) > paused + 300));

  await first.stop();
  await page.shows('#connection', /Disconnected/);
  assert.ok((await page.painted()).includes('work_for'));
  await page.tab('Functions');
  await page.shows('#empty', /cannot be shown until rprof answers/);
  const second = await live(new URL(first.url).port);
  t.after(second.stop);
  await page.shows('#connection', /Live/);
  await page.shows('#totals', /samples in [0-2]\.\d s/);
  await page.shows('#notices', /rprof was restarted/);

  // To the pause in the first run.
  await page.goBack();
  await page.goBack();
  await page.pointAt('#flame canvas', 'work_for');
  await page.shows('#connection', /Live/);
  process.kill(second.pid, 'SIGSTOP');
  await page
    .shows('#connection', /does not answer/)
    .finally(() => process.kill(second.pid, 'SIGCONT'));
  await page.shows('#connection', /Live/);
});

test('blocked time is in the timeline and in the weights, and lines have their file', async (t) => {
  const program = startProgram(t);
  program.stdin.end();
  const server = await serve(['live', '-p', `${program.pid}`, '--off-cpu', '--listen', '0']);
  t.after(server.stop);
  // A browser that starts meanwhile would keep the program waiting for a CPU, which is wall time too.
  await sleep(2600);
  const page = await open(t, `${server.url}#shown=500_2500&search=nap`);
  await page.shows('#totals', /in 2\.0 s/);
  await page.shows('#matched', /^(7\d|8[0-4])\.\d% matches/);
  await page.selectOption('#weight', 'off-cpu');
  await page.shows('#matched', /^(99|100)\.\d% matches/);
  await page.selectOption('#weight', 'cpu');
  await page.shows('#matched', /^(No match|[<0-4]\d?\.\d% matches)/);

  const { x, y } = await page.locator('#graphs').boundingBox();
  // The total, the folded counters and the process.
  const aboveThread = 34 + 22 + 22;
  const seen = new Set();
  for (let offset = 100; offset < 200; offset += 3) {
    await page.mouse.move(x + offset, y + aboveThread + 10);
    (await page.innerText('#tooltip')).split('\n').forEach((line) => seen.add(line));
  }
  assert.ok(
    seen.has('Asleep 100%') && [...seen].some((line) => line.startsWith('On a CPU')),
    [...seen].join(),
  );

  await page.fill('#search', '');
  await page.tab('Lines');
  await eventually(async () =>
    assert.match((await page.rows())[0].slice(-2).join(':'), /^stopwatch\.h:\d+$/),
  );
});

test('a paused range outlasts the window, and a failed Save leaves the page', async (t) => {
  const program = startProgram(t);
  program.stdin.end();
  const server = await serve(['live', '-p', `${program.pid}`, '--window', '2s', '--listen', '0']);
  const page = await open(t, `${server.url}#view=flat`);
  t.after(server.stop);
  await page.shows('#totals', /samples in [12]\.\d s/);
  // Space is for the page, though a tab has the focus.
  await page.tab('Flame graph');
  await page.keyboard.press('Space');
  await page.shows('#connection', /Paused/);
  await sleep(500);
  const paused = await samples(page);
  await sleep(4000);
  assert.deepEqual(
    [await samples(page), report(await page.save(), '--view', 'summary')[0].samples],
    [paused, paused],
  );

  await page.goto(`${server.url}#shown=99000000_99001000`);
  await page.shows('#empty', /Nothing is kept/);
  await page.click('#save');
  await page.shows('#notices', /Nothing was saved/);
});

test('rows stay as they are while processes come and go, and can be picked', async (t) => {
  const script =
    'read; for name in a b c d e f g h; do ln -sf work_and_sleep $name; ./$name 400 < /dev/null & done; wait; read';
  const shell = spawn('bash', ['-c', `./work_and_sleep 60000 < /dev/null & ${script}`], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  t.after(() => process.kill(-shell.pid));
  const server = await serve(['live', '-p', `${shell.pid}`, '--listen', '0']);
  const page = await open(t, `${server.url}#last=2000`);
  t.after(server.stop);
  const thread = /work_and_sleep \(\d+\)/;
  await page.shows('#labels', thread);
  shell.stdin.write('\n');
  await page.shows('#labels', /\nh\n/);
  assert.match(await page.innerText('#labels'), thread);
  await page.tab('Functions');
  await page.mouse.click(...(await page.cell('work_for')), { delay: 400 });
  await sleep(500);
  await page.shows('#table [aria-selected="true"]', /work_for/);
  await page.shows('#connection', /Live/);
});

test('a thread that has been stuck for longer than the window keeps its row', async (t) => {
  const script = `
import ctypes, sys, threading, time
def get_stuck():
    ctypes.CDLL(None).prctl(15, b'stuck')
    sys.stdin.read()
    while time.thread_time() < 0.2: pass
    threading.Event().wait()
threading.Thread(target=get_stuck).start()
while True: time.sleep(0.001)`;
  for (const options of [[], ['--off-cpu']]) {
    const program = spawn('python3', ['-c', script], { stdio: ['pipe', 'ignore', 'ignore'] });
    t.after(() => program.kill());
    const target = ['-p', `${program.pid}`, '--window', '1s', ...options];
    const server = await serve(['live', ...target, '--listen', '0']);
    const page = await open(t, server.url);
    t.after(server.stop);
    program.stdin.end();
    await page.shows('#labels', /stuck \(\d+\)/);
    await sleep(3000);
    assert.match(await page.innerText('#labels'), /stuck \(\d+\)/);
  }
});
