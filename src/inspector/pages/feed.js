// The feed: what is new, beside what keeps coming.

import { listMemories } from '../api.js';
import { h } from '../dom.js';
import { cardRow, isBack } from '../parts/card.js';
import { filterForm, readFilters } from '../parts/filters.js';
import { columns, empty, heading, list, memoryLink, notice, pager, panel, when } from '../parts/layout.js';
import { changedUrl, pageUrl } from '../route.js';

/** @import { Card, Listing, Page, Route } from '../types.js' */

const FILTERS = ['source', 'subject', 'scope', 'attr', 'since', 'until', 'kind', 'pinned'];
const PAGE_ROWS = 30;
/** Repeats are picked from this many of the memories that were seen last. */
const ACTIVE_ROWS = 60;
const REPEAT_ROWS = 12;
/** Only what came this shortly before the latest input is called new, or back. */
const RECENT_MS = 7 * 86_400_000;

/** @type {Page<{ newest: Listing, active: Listing }>} */
export const feed = {
  title: 'Feed',
  params: [...FILTERS, 'after', 'paused'],
  pollMs: 2000,
  head: (route) => [
    heading('Feed', 'What is new, what is back, and what helped last time.', liveSwitch(route)),
    filterForm(route, FILTERS),
  ],
  async load(route) {
    const [filters, after] = [readFilters(route, FILTERS), route.params.get('after')];
    const [newest, active] = await Promise.all([
      listMemories({ ...filters, ...(after && { after }), limit: String(PAGE_ROWS) }),
      listMemories({ ...filters, order: 'latest', limit: String(ACTIVE_ROWS) }),
    ]);
    return { newest, active };
  },
  render({ newest, active }, route) {
    if (newest.memories.length === 0 && !newest.next) return h('div', 'panel', nothing(route));
    const latest = Math.max(...[...newest.memories, ...active.memories].map((card) => Date.parse(card.last)));
    /** @param {Card} card */
    const isRecent = (card) => Math.min(latest, Date.now()) - Date.parse(card.last) < RECENT_MS;
    const again = repeats(active.memories);
    return [
      returnsNotice(again.filter((card) => isRecent(card) && isBack(card.sparkline))),
      columns(
        panel('Newest', 'by when it was first seen', list(newest.memories, (card) => cardRow(card, 'new', isRecent(card))), pager(route, newest.next)),
        panel('Seen again', 'repeats, folded', list(again, (card) => cardRow(card, 'again', isRecent(card)),
          empty('No repeats lately', 'An event that comes again is counted here, and not listed twice.'))),
      ),
    ];
  },
};

/** In one column the repeats lie far down, so what is back is also named at the top. @param {Card[]} cards */
function returnsNotice(cards) {
  return cards.length > 0 && h('div', 'one-column', notice('warn', h('span', 'label', 'Back after a quiet spell'),
    cards.map(({ id, text, last }) => h('p', '', memoryLink(id, text), h('span', 'muted', ' · ', when(last))))));
}

/** What is back, or has a known fix, goes before the noise. @param {Card[]} cards */
function repeats(cards) {
  /** @param {Card} card */
  const urgency = (card) => Number(isBack(card.sparkline) || card.fix !== null || card.severity === 'critical');
  return cards.filter((card) => card.count > 1).sort((a, b) => urgency(b) - urgency(a)).slice(0, REPEAT_ROWS);
}

/** @param {Route} route */
function liveSwitch(route) {
  const isPaused = route.params.has('paused');
  const href = changedUrl(route, { paused: isPaused ? '' : 'true' });
  return h('a', { class: 'button', href, title: isPaused ? 'Resume' : 'Pause' }, h('span', isPaused ? 'dot' : 'dot on'), isPaused ? 'Paused' : 'Live');
}

/** @param {Route} route */
function nothing(route) {
  if ([...FILTERS, 'after'].some((name) => route.params.get(name))) {
    return empty('Nothing matches these filters', 'Sources, subjects and scopes must match exactly. Widen the times, or start again.',
      h('a', { class: 'button', href: pageUrl('feed') }, 'Clear the filters'));
  }
  return empty('No events yet', 'Send one, and it appears here within seconds.',
    h('pre', '', `curl ${location.origin}${location.pathname}v1/events -d '{"text":"Disk /var is 91% full on web-12"}'`));
}
