/**
 * Prints `NAME MILLISECONDS` for each run. The arguments are the runs, a large profile and a
 * program that spins.
 */

import { spawn } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { launch, serve } from './driver.js';

const [runs = '', largeProfile = '', spinner = ''] = process.argv.slice(2);
const browser = await launch();
const newPage = () => browser.newPage({ viewport: { width: 1400, height: 900 } });

/**
 * Runs in the page, and resolves after the frame that shows something.
 * @param {[selector: string, text: string]} wanted
 * @returns {Promise<number>} The wall clock.
 */
function whenShown([selector, text]) {
  return new Promise((resolve) => {
    const look = () => {
      if (document.querySelector(selector)?.textContent?.includes(text))
        setTimeout(() => resolve(Date.now()));
      else requestAnimationFrame(look);
    };
    look();
  });
}

/**
 * Runs in the page. It times the next click, up to the frame that has rprof's answer and not a
 * coarse one that may come sooner.
 * @returns {Promise<number>}
 */
function untilAnswered() {
  return new Promise((resolve) => {
    addEventListener('click', ({ timeStamp }) => {
      const afterPaint = () =>
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - timeStamp)));
      new MutationObserver(afterPaint).observe(document.querySelector('#totals') ?? document, {
        childList: true,
      });
    });
  });
}

for (let run = 0; run < Number(runs); run++) {
  const server = await serve(['view', largeProfile, '--listen', '0']);
  const page = await newPage();
  const opened = Date.now();
  await page.goto(server.url, { waitUntil: 'commit' });
  /** @type {[string, string]} */
  const legend = ['#detail', 'Native'];
  console.log('paint', (await page.evaluate(whenShown, legend)) - opened);

  const box = await page.locator('#flame canvas').boundingBox();
  const [x, y] = [500, (box?.y ?? 0) + 18 * 3 + 9];
  /** @param {() => Promise<void>} click */
  const timed = async (click) => {
    await sleep(300);
    const answered = page.evaluate(untilAnswered);
    await sleep(100);
    await click();
    const millis = await answered;
    await page.keyboard.press('Escape');
    return millis;
  };
  console.log('zoom', await timed(() => page.mouse.click(x, y)));
  for (const name of ['Focus', 'Hide', 'Drop', 'Fold']) {
    await sleep(500);
    await page.mouse.click(x, y, { button: 'right' });
    console.log(name, await timed(() => page.getByRole('menuitem', { name }).click()));
  }
  await Promise.all([page.close(), server.stop()]);
}

const live = await serve(['live', '--listen', '0']);
const busy = spawn(spinner, ['600000'], { stdio: 'ignore' });
const page = await newPage();
await page.goto(live.url);
await sleep(30000);
for (let run = 0; run < 4 * Number(runs); run++) {
  const name = `fresh_${run}_`;
  symlinkSync(spinner, name);
  await page.fill('#search', name);
  await sleep(700 + 37 * run);
  /** @type {[string, string]} */
  const match = ['#matched', 'matches'];
  const [shown, started] = [page.evaluate(whenShown, match), Date.now()];
  spawn(`./${name}`, ['20'], { stdio: 'ignore' });
  console.log('latency', (await shown) - started);
}
busy.kill();
await Promise.all([browser.close(), live.stop()]);
