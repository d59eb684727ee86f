// The time until each of the inspector's pages has drawn its content: loaded afresh, and reached by a link.
//
//     (cd tests/inspector && npm ci) && node bench/inspector.mjs http://127.0.0.1:7341 [QUERY]

import { execFileSync } from 'node:child_process';

import { launch } from '../tests/inspector/browser.js';

const RUNS = 7;

const [url, query = 'connection timed out'] = process.argv.slice(2);
if (!url) {
  console.error('usage: node bench/inspector.mjs URL [QUERY]');
  process.exit(2);
}

/** Runs in the page, before its own scripts. */
function watchForContent() {
  window.nextContent = () => new Promise((resolve) => {
    const old = document.querySelector('.body');
    const observer = new MutationObserver(() => {
      const body = document.querySelector('.body:not([aria-busy])');
      if (!body || body === old) return;
      observer.disconnect();
      // A task that is queued in a frame's callback runs after that frame is painted.
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
    });
    observer.observe(document, { subtree: true, childList: true, attributes: true });
  });
  window.drawn = window.nextContent();
}

/** Runs in the page. */
async function follow(path) {
  const [start, drawn] = [performance.now(), window.nextContent()];
  location.hash = `#/${path}`;
  return (await drawn) - start;
}

async function loadMillis(page, path) {
  await page.goto(new URL('healthz', url).href);
  await page.goto(new URL(`#/${path}`, url).href, { waitUntil: 'commit' });
  const millis = await page.evaluate(() => window.drawn);
  const [problem] = await page.locator('main [role=alert]').allTextContents();
  if (problem) throw new Error(`${path}: ${problem}`);
  return millis;
}

async function followMillis(page, path) {
  await page.evaluate(follow, 'search');
  return page.evaluate(follow, path);
}

async function median(measure) {
  const times = [];
  while (times.length < RUNS) times.push(await measure());
  return `${times.sort((a, b) => a - b)[RUNS >> 1].toFixed(0).padStart(5)} ms`;
}

const { memories } = await (await fetch(new URL('v1/memories?limit=1', url))).json();
const paths = ['incidents', 'feed', `search?${new URLSearchParams({ q: query })}`, `memory/${memories[0].id}`, 'mind', 'review', 'lexicon', 'dead-letters', 'health'];
const browser = await launch(execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim());
try {
  const page = await browser.newPage();
  await page.addInitScript(watchForContent);
  for (const path of paths) {
    const [loaded, followed] = [await median(() => loadMillis(page, path)), await median(() => followMillis(page, path))];
    console.log(`${path.split(/[/?]/)[0].padEnd(14)} loaded ${loaded}   by a link ${followed}`);
  }
} finally {
  await browser.close();
}
