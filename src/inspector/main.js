// The inspector's entry: picks the page that the URL names.

import { byId, h } from './dom.js';
import { listenForKeys } from './keyboard.js';
import { empty } from './parts/layout.js';
import { currentRoute } from './route.js';
import { drawSidebar, markCurrent, watchCounts } from './sidebar.js';
import { show } from './view.js';

/** @import { Page } from './types.js' */

/** The other pages follow once the first is on the screen, so that they open at once. */
const PREFETCH_AFTER_MS = 500;
const MAX_PLACES = 100;

/** A page's files are fetched on demand, so that the first one waits for no other's. @type {Record<string, (id?: string) => Promise<Page<any>>>} */
const PAGES = {
  incidents: async (id) => (id ? (await import('./pages/incident.js')).incident : (await import('./pages/incidents.js')).incidents),
  feed: async () => (await import('./pages/feed.js')).feed,
  search: async () => (await import('./pages/search.js')).search,
  memory: async () => (await import('./pages/memory.js')).memory,
  mind: async () => (await import('./pages/mind.js')).mind,
  review: async () => (await import('./pages/review.js')).review,
  lexicon: async () => (await import('./pages/lexicon.js')).lexicon,
  'dead-letters': async () => (await import('./pages/dead-letters.js')).deadLetters,
  health: async () => (await import('./pages/health.js')).health,
};

/** @type {Page<void>} */
const notFound = {
  title: 'No such page',
  load: async () => {},
  render: (_, { name }) => h('div', 'panel', empty(
    `There is no page "${name}"`,
    'Choose one from the menu. A memory is at #/memory/m42, or at #/memory/ and the id of an event.',
    h('a', { class: 'button', href: '#/' }, 'Go to the incidents'),
  )),
};

/** @type {Page<void>} */
const notFetched = {
  title: 'No answer',
  load: async () => {},
  render: () => h('div', { class: 'panel', role: 'alert' }, empty(
    'This page could not be fetched',
    'Check that the daemon is running, and reload.',
    h('button', { onclick: () => location.reload() }, 'Reload'),
  )),
};

/** How far down each entry of the browser's history was scrolled, so that Back keeps the place. @type {Map<number, number>} */
const places = new Map();
let entry = 0;

async function navigate() {
  places.set(entry, scrollY);
  if (places.size > MAX_PLACES) places.delete(places.keys().next().value ?? entry);
  entry = history.state ?? Math.random();
  history.replaceState(entry, '');
  const place = places.get(entry) ?? 0;
  const [route, address] = [currentRoute(), location.hash];
  markCurrent(route.name);
  const page = Object.hasOwn(PAGES, route.name) ? await PAGES[route.name](route.id).catch(() => notFetched) : notFound;
  if (location.hash !== address) return;
  document.querySelector('dialog')?.close();
  const drawn = show(page, route);
  const main = byId('main');
  /** @type {HTMLElement} */ (main.querySelector('[autofocus]') ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
  await drawn;
  if (place && location.hash === address) scrollTo(0, place);
}

history.scrollRestoration = 'manual';
drawSidebar();
listenForKeys();
addEventListener('hashchange', navigate);
await navigate();
watchCounts();
setTimeout(() => Promise.allSettled(Object.values(PAGES).map((fetchPage) => fetchPage())), PREFETCH_AFTER_MS);
