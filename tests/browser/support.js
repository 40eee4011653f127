import assert from 'node:assert/strict';
import { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { launch } from '../../xtask/browser/driver.js';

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
    rows: () =>
      page.$$eval('.panel:not([hidden]) tbody tr', (rows) =>
        rows.map((row) => [...row.cells].map((cell) => cell.innerText.replace(/[▾▸]/, '').trim())),
      ),
    shows: (selector, pattern) =>
      eventually(async () => assert.match(await page.innerText(selector), pattern)),
    tab: (name) => page.getByRole('tab', { name, exact: true }).click(),
    async drag(from, to) {
      const { x, y, width } = await page.locator('#graphs').boundingBox();
      await page.mouse.move(x + width * from, y + 10);
      await page.mouse.down();
      await page.mouse.move(x + width * to, y + 10, { steps: 3 });
      await page.mouse.up();
    },
  });
}
