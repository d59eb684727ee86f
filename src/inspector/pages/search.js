// Search: recall with filters, and each score explained.

import { getWhy, request } from '../api.js';
import { h } from '../dom.js';
import { clip, plural, signed } from '../format.js';
import { fixBox, kindBadges } from '../parts/card.js';
import { meter } from '../parts/charts.js';
import { verdictButtons } from '../parts/feedback.js';
import { filterForm, readFilters } from '../parts/filters.js';
import { badge, empty, heading, headline, list, memoryLink, meta, notice, panel, row, spread, when } from '../parts/layout.js';
import { RECALL_SIGNALS, scoreTable } from '../parts/score.js';
import { pageUrl } from '../route.js';

/** @import { Decision, Page, Recalled, Route, Why } from '../types.js' */
/** @import { Occasion } from '../parts/feedback.js' */

const FILTERS = ['source', 'subject', 'scope', 'attr', 'since', 'until', 'as_of'];
const MAX_RESULTS = 25;
const LOOKS_LIKE_ID = /^\S{1,128}$/;

/** A route is asked once, so that feedback does not reorder the results that it is given on. @type {WeakMap<Route, Decision>} */
const answers = new WeakMap();

/** @type {Page<{ decision: Decision, named: Why | null } | null>} */
export const search = {
  title: 'Search',
  params: ['q', ...FILTERS],
  head: (route) => [
    heading('Search', 'By meaning and by words. An event’s or a memory’s id works too.'),
    filterForm(route, FILTERS, h('div', 'searchbox',
      h('input', { name: 'q', type: 'search', value: textOf(route), autofocus: !textOf(route), 'aria-label': 'Search', placeholder: 'Describe the problem, or paste an error' }),
      h('button', 'primary', 'Search'),
    )),
  ],
  async load(route) {
    const text = textOf(route);
    if (!text) return null;
    const [decision, named] = await Promise.all([answers.get(route) ?? recall(route), LOOKS_LIKE_ID.test(text) ? getWhy(text) : null]);
    answers.set(route, decision);
    return { decision, named };
  },
  render(found, route) {
    if (!found) return h('div', 'panel', invitation());
    const { decision: { id, recalled, fix }, named } = found;
    const query = { id, scope: route.params.get('scope') ?? '' };
    return [
      named && notice('good', 'That is the id of ', memoryLink(named.id, clip(named.memory?.title || named.memory?.text || 'a forgotten memory', 200))),
      (recalled.length > 0 || !named) && panel('Results', plural(recalled.length, 'memory', 'memories'),
        list(recalled, (result) => resultRow(query, result, result === recalled[0], result.memory === fix?.memory), empty('Nothing like that is remembered',
          'Try other words, or fewer filters. A search stays inside one scope, so name the scope under Filters if your events have one.'))),
    ];
  },
};

/** @param {Route} route */
function textOf(route) {
  return route.params.get('q')?.trim() ?? '';
}

/** @param {Route} route @returns {Promise<Decision>} */
function recall(route) {
  const { scope, as_of, attr, ...filter } = readFilters(route, FILTERS);
  const [key, ...value] = attr?.split('=') ?? [];
  const attrs = attr ? { [key]: value.join('=') } : {};
  return request('POST', 'v1/recall', { text: textOf(route), scope, as_of, filter: { ...filter, attrs }, explain: true, limit: MAX_RESULTS });
}

function invitation() {
  return empty('Has this happened before?', 'The words need not match: “out of database connections” finds “pool exhausted”.',
    h('a', { class: 'button', href: pageUrl('feed') }, 'Browse the feed instead'));
}

/** @param {Occasion} query @param {Recalled} result @param {boolean} isBest @param {boolean} isKnownFix */
function resultRow(query, { memory, text, score, kind, standing, source, time, fixes, latest, outdated_by, proposal, explain = [] }, isBest, isKnownFix) {
  const total = explain.reduce((sum, { value, weight }) => sum + value * weight, 0);
  return row(memory,
    spread(
      [h('div', 'title', kindBadges(kind, standing), proposal && badge('proposed to forget', 'warn'), headline(memory, text)),
        meta(memory, source, ['last seen ', when(time)], outdated_by && ['may be outdated by ', memoryLink(outdated_by)])],
      verdictButtons(query, memory),
      h('div', 'tally', h('strong', '', score.toFixed(2)), meter(score, 'Score')),
    ),
    latest && h('p', 'muted', `Latest: ${latest}`),
    fixes.length > 0 && fixBox(fixes.join('\n'), null, isKnownFix ? 'What helped' : 'That one was fixed by'),
    h('details', { open: isBest, 'data-key': `score ${memory}` }, h('summary', '', 'Why this score'), scoreTable(explain, RECALL_SIGNALS),
      meta(`The effects add up to ${signed(total)}, which on a scale from 0 to 1 is ${score.toFixed(2)}.`)),
  );
}
