// The feed: every memory, filtered and sorted.

import { listMemories } from '../api.js';
import { h } from '../dom.js';
import { cardRow, loadPresent } from '../parts/card.js';
import { filterForm, readFilters } from '../parts/filters.js';
import { empty, heading, list, liveSwitch, pager, panel } from '../parts/layout.js';
import { pageUrl } from '../route.js';

/** @import { Listing, Page, Route } from '../types.js' */

const FILTERS = ['source', 'subject', 'scope', 'attr', 'since', 'until', 'severity', 'kind', 'pinned', 'order'];
const PAGE_ROWS = 30;
/** @type {Record<string, string>} */
const ORDERS = { newest: 'by when each was first seen', latest: 'by when each was last seen', severity: 'the most severe first' };

/** @type {Page<[Listing, number]>} */
export const feed = {
  title: 'Feed',
  params: [...FILTERS, 'after', 'paused'],
  pollMs: 2000,
  head: (route) => [
    heading('Feed', 'Each kind of event once, with its repeats counted.', liveSwitch(route)),
    filterForm(route, FILTERS),
  ],
  load(route) {
    const after = route.params.get('after');
    return Promise.all([listMemories({ ...readFilters(route, FILTERS), ...(after && { after }), limit: String(PAGE_ROWS) }), loadPresent()]);
  },
  render([{ memories, next }, present], route) {
    if (memories.length === 0 && !next) return h('div', 'panel', nothing(route));
    return panel('Memories', ORDERS[route.params.get('order') || 'newest'], list(memories, (card) => cardRow(card, 'feed', present)), pager(route, next));
  },
};

/** @param {Route} route */
function nothing(route) {
  if (![...FILTERS, 'after'].some((name) => route.params.get(name))) return empty('Nothing is remembered yet', 'Events and facts appear here as they come.');
  return empty('Nothing matches these filters', 'Sources, subjects and scopes must match exactly. Widen the times, or start again.',
    h('a', { class: 'button', href: pageUrl('feed') }, 'Clear the filters'));
}
