// The inspector's entry: picks the page that the URL names.

import { byId, h } from './dom.js';
import { listenForKeys } from './keyboard.js';
import { deadLetters } from './pages/dead-letters.js';
import { feed } from './pages/feed.js';
import { health } from './pages/health.js';
import { lexicon } from './pages/lexicon.js';
import { memory } from './pages/memory.js';
import { mind } from './pages/mind.js';
import { review } from './pages/review.js';
import { search } from './pages/search.js';
import { empty } from './parts/layout.js';
import { currentRoute } from './route.js';
import { markCurrent, startSidebar } from './sidebar.js';
import { show } from './view.js';

/** @import { Page } from './types.js' */

/** @type {Map<string, Page<any>>} */
const PAGES = new Map(Object.entries({ feed, search, memory, mind, review, lexicon, 'dead-letters': deadLetters, health }));

/** @type {Page<void>} */
const notFound = {
  title: 'No such page',
  load: async () => {},
  render: (_, { name }) => h('div', 'panel', empty(
    `There is no page "${name}"`,
    'Choose one from the menu. A memory is at #/memory/m42, or at #/memory/ and the id of an event.',
    h('a', { class: 'button', href: '#/' }, 'Go to the feed'),
  )),
};

function navigate() {
  const route = currentRoute();
  document.querySelector('dialog')?.close();
  markCurrent(route.name);
  show(PAGES.get(route.name) ?? notFound, route);
  const main = byId('main');
  /** @type {HTMLElement} */ (main.querySelector('[autofocus]') ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

startSidebar();
listenForKeys();
addEventListener('hashchange', navigate);
navigate();
