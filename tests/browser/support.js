import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { launch, serve } from '../../xtask/browser/driver.js';

const browser = await launch();
after(() => browser.close());

/** Keeps what each canvas has been given to write since it was last cleared, and where. */
function recordCanvasText() {
  const context = CanvasRenderingContext2D.prototype;
  const { fillText, scale } = context;
  context.scale = function (...factors) {
    this.canvas.written = [];
    scale.apply(this, factors);
  };
  context.fillText = function (text, x, y) {
    const point = this.getTransform().transformPoint({ x, y });
    this.canvas.written.push({ text, x: point.x, y: point.y });
    fillText.call(this, text, x, y);
  };
}

/** Retries an assertion until it holds. */
export async function eventually(check) {
  for (const deadline = Date.now() + 15000; ; await sleep(30)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export const same = (get, expected) =>
  eventually(async () => assert.deepEqual(await get(), expected));

/** The rows of `rprof report --json`. */
export function report(...options) {
  const stdio = ['ignore', 'pipe', 'ignore'];
  return JSON.parse(execFileSync(process.env.RPROF, ['report', ...options, '--json'], { stdio }))
    .rows;
}

/**
 * Writes samples at 100 Hz as `perf script` does. `stacksAt` gives those of each tick, as
 * `[process, tid, 'outer;inner']`. A frame that starts with `sys_` is the kernel's.
 */
export function writeSamples(file, ticks, stacksAt) {
  const frame = (name) =>
    name.startsWith('sys_')
      ? `\tffffffff81000010 ${name} ([kernel.kallsyms])\n`
      : `\t10 ${name} (/app)\n`;
  const samples = Array.from({ length: ticks }, (_, tick) =>
    stacksAt(tick).map(
      ([process, tid, stack]) =>
        `${process} ${tid} [000] ${(100 + tick / 100).toFixed(6)}: 10000000 cpu-clock:\n` +
        `${stack.split(';').reverse().map(frame).join('')}\n`,
    ),
  );
  writeFileSync(file, samples.flat().join(''));
}

/** A page on a server that ends with the test. */
export async function view(test, options, { fragment = '', ...settings } = {}) {
  const { url, stop } = await serve(['view', ...options, '--listen', '0']);
  const page = await open(test, url + fragment, settings);
  test.after(stop);
  return page;
}

/** A page that fails its test if a script throws, or if it asks anyone but rprof for anything. */
export async function open(test, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, ...options });
  const faults = [];
  page.setDefaultTimeout(15000);
  page.on('pageerror', (error) => faults.push(error.stack));
  page.on(
    'request',
    (request) => request.url().startsWith(url.split('#')[0]) || faults.push(request.url()),
  );
  test.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.addInitScript(recordCanvasText);
  await page.goto(url);

  const written = (selector) =>
    page.$eval(selector, (canvas) => (canvas.offsetParent && canvas.written) || []);
  const pointAt = async (selector, text) => {
    const label = await eventually(async () => {
      const labels = await written(selector);
      return (
        labels.find((label) => label.text === text || text.test?.(label.text)) ??
        assert.fail(`no ${text} in ${labels.map((it) => it.text)}`)
      );
    });
    const box = await page.locator(selector).boundingBox();
    return [box.x + label.x + 2, box.y + label.y];
  };
  return Object.assign(page, {
    painted: async () => (await written('#flame canvas')).map(({ text }) => text),
    clickFrame: async (text) => page.mouse.click(...(await pointAt('#flame canvas', text))),
    pointAt,
    written,
    rows: (panel = '.panel:not([hidden], #callees)') =>
      page.$$eval(`${panel} tbody tr`, (rows) =>
        rows.map((row) => [...row.cells].map((cell) => cell.innerText.replace(/[▾▸]/, '').trim())),
      ),
    press: (name) => page.getByRole('button', { name, exact: true }).click(),
    async menuOf(frame, item) {
      await page.mouse.click(...(await pointAt('#flame canvas', frame)), { button: 'right' });
      await page.getByRole('menuitem', { name: item }).click();
    },
    /** The point so far across the timeline, in the row that has this label. */
    async inRow(name, across = 0.5) {
      const row = page.locator('.label', { hasText: name }).first();
      await eventually(() => row.evaluate((it) => it.scrollIntoView({ block: 'nearest' })));
      const { y } = await eventually(async () => (await row.boundingBox()) ?? assert.fail());
      const { x, width } = await page.locator('#graphs').boundingBox();
      return [x + width * across, y + 10];
    },
    /** A live table is rebuilt too often for Playwright to take a cell for stable. */
    cell: (name) =>
      eventually(async () => {
        const { x, y } = await page
          .getByRole('gridcell', { name, exact: true })
          .first()
          .boundingBox();
        return [x + 5, y + 5];
      }),
    /** On a locator or at a point. Through Playwright, each click is a first one for Firefox. */
    async doubleClick(target) {
      await target.scrollIntoViewIfNeeded?.();
      const box = target.boundingBox && (await target.boundingBox());
      const point = box ? [box.x + box.width / 2, box.y + box.height / 2] : target;
      if (browser.browserType().name() === 'chromium') return page.mouse.dblclick(...point);
      await page.mouse.click(...point);
      await page.evaluate((at) => {
        const second = new MouseEvent('click', { detail: 2, bubbles: true });
        document.elementFromPoint(...at).dispatchEvent(second);
      }, point);
    },
    /** Presses Save, and returns the file. Playwright does not tell of Firefox's downloads. */
    async save() {
      rmSync('downloads', { recursive: true, force: true });
      mkdirSync('downloads');
      await page.click('#save');
      return eventually(() => {
        const [file, ...others] = readdirSync('downloads').map((it) => `downloads/${it}`);
        assert.ok(others.length === 0 && !/\.(part|crdownload)$/.test(file) && statSync(file).size);
        return file;
      });
    },
    shows: (selector, pattern) =>
      eventually(async () => assert.match(await page.innerText(selector), pattern)),
    tab: (name) => page.getByRole('tab', { name, exact: true }).click(),
    async drag(from, to, canvas = '#graphs') {
      const { x, y, width } = await page.locator(canvas).boundingBox();
      await page.mouse.move(x + width * from, y + 10);
      await page.mouse.down();
      await page.mouse.move(x + width * to, y + 10, { steps: 3 });
      await page.mouse.up();
    },
  });
}
