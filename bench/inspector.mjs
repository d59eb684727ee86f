// The time from opening each of the inspector's pages in a new tab until it has drawn its content.
//
//     (cd tests/inspector && npm ci) && node bench/inspector.mjs http://127.0.0.1:7341 [QUERY]

import { execFileSync } from 'node:child_process';

import { launch } from '../tests/inspector/browser.js';

const RUNS = 9;

const [url, query = 'connection timed out'] = process.argv.slice(2);
if (!url) {
  console.error('usage: node bench/inspector.mjs URL [QUERY]');
  process.exit(2);
}

/** Runs in the page, before its own scripts. */
function watchForContent() {
  window.drawn = new Promise((resolve) => {
    new MutationObserver(() => {
      if (document.querySelector('.body:not([aria-busy])')) requestAnimationFrame(() => resolve(performance.now()));
    }).observe(document, { subtree: true, childList: true, attributes: true });
  });
}

async function loadMillis(context, path) {
  const page = await context.newPage();
  await page.goto(new URL(`#/${path}`, url).href, { waitUntil: 'commit' });
  const millis = await page.evaluate(() => window.drawn);
  const [problem] = await page.locator('main [role=alert]').allTextContents();
  if (problem) throw new Error(`${path}: ${problem}`);
  await page.close();
  return millis;
}

const { memories } = await (await fetch(new URL('v1/memories?limit=1', url))).json();
const paths = ['feed', `search?${new URLSearchParams({ q: query })}`, `memory/${memories[0].id}`, 'mind', 'review', 'lexicon', 'dead-letters', 'health'];
const browser = await launch(execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim());
try {
  const context = await browser.newContext();
  await context.addInitScript(watchForContent);
  for (const path of paths) {
    const times = [];
    while (times.length < RUNS) times.push(await loadMillis(context, path));
    times.sort((a, b) => a - b);
    console.log(`${path.split(/[/?]/)[0].padEnd(14)} median ${times[RUNS >> 1].toFixed(0).padStart(4)} ms, slowest ${times.at(-1).toFixed(0).padStart(4)} ms`);
  }
} finally {
  await browser.close();
}
