// Search: recall with filters, and each score explained.

import { getIncident, getWhy, listScopes, request } from '../api.js';
import { h } from '../dom.js';
import { clip, number, plural, signed } from '../format.js';
import { fixBox, kindBadges } from '../parts/card.js';
import { meter } from '../parts/charts.js';
import { verdictButtons } from '../parts/feedback.js';
import { filterForm, readFilters } from '../parts/filters.js';
import { incidentRow } from '../parts/incident.js';
import { badge, empty, heading, headline, list, memoryLink, meta, panel, row, spread, when } from '../parts/layout.js';
import { RECALL_SIGNALS, scoreTable } from '../parts/score.js';
import { pageUrl } from '../route.js';

/** @import { Decision, Incident, Page, Recalled, Route, Why } from '../types.js' */
/** @import { Occasion } from '../parts/feedback.js' */
/** @typedef {{ results: { query: string, result: Recalled, isKnownFix: boolean }[], searched: number, scopes: number }} Answer */

const FILTERS = ['source', 'subject', 'scope', 'attr', 'since', 'until', 'as_of'];
const MAX_RESULTS = 25;
/** One query may name this many scopes. */
const SCOPES_AT_ONCE = 16;
const MAX_SCOPES = 64;
const LOOKS_LIKE_ID = /^\S{1,128}$/;
const INCIDENT_ID = /^incident-\d{1,15}$/;

/** A route is asked once, so that feedback does not reorder the results that it is given on. @type {WeakMap<Route, Answer>} */
const answers = new WeakMap();

/** @type {Page<{ answer: Answer, named: Why | null, incident: Incident | null } | null>} */
export const search = {
  title: 'Search',
  params: ['q', ...FILTERS],
  head: (route) => [
    heading('Search', 'By meaning and by words. The id of an event, a memory or an incident works too.'),
    filterForm(route, FILTERS, h('div', 'searchbox',
      h('input', { name: 'q', type: 'search', value: textOf(route), autofocus: !textOf(route), 'aria-label': 'Search', placeholder: 'Describe the problem, or paste an error' }),
      h('button', 'primary', 'Search'),
    )),
  ],
  async load(route) {
    const text = textOf(route);
    if (!text) return null;
    const [answer, named, incident] = await Promise.all([
      answers.get(route) ?? recall(route),
      LOOKS_LIKE_ID.test(text) ? getWhy(text) : null,
      INCIDENT_ID.test(text) ? getIncident(text) : null,
    ]);
    answers.set(route, answer);
    const scope = route.params.get('scope');
    const isInScope = (/** @type {{ scope: string } | null | undefined} */ held) => !scope || held?.scope === scope;
    return { answer, named: isInScope(named?.memory) ? named : null, incident: isInScope(incident) ? incident : null };
  },
  render(found, route) {
    if (!found) return h('div', 'panel', invitation());
    const { answer: { results, searched, scopes }, named, incident } = found;
    const others = results.filter(({ result }) => result.memory !== named?.id);
    const scope = route.params.get('scope') ?? '';
    const rows = [named && namedRow(named), ...others.map(({ query, result, isKnownFix }, at) => resultRow({ id: query, scope }, result, at === 0, isKnownFix))].filter(Boolean);
    const reach = searched < scopes ? `the ${searched} largest of ${number(scopes)} scopes; name another under Filters` : plural(searched, 'scope');
    return [
      incident && panel('The incident with this id', '', list([incident], incidentRow)),
      (!incident || rows.length > 0) && panel('Results', `${plural(rows.length, 'memory', 'memories')} from ${scope ? `the scope ${scope}` : reach}`,
        list(rows, (drawn) => drawn, empty('Nothing like that is remembered', 'Try other words, or fewer filters.'))),
    ];
  },
};

/** @param {Why} why */
function namedRow({ id, memory }) {
  return row(id, h('div', '', h('div', 'title', badge('has this id', 'good'), headline(id, clip(memory?.title || memory?.text || 'A forgotten memory', 200))),
    meta(id, memory?.source, memory?.scope && `in ${memory.scope}`)));
}

/** @param {Route} route */
function textOf(route) {
  return route.params.get('q')?.trim() ?? '';
}

/** @param {Route} route @returns {Promise<Answer>} */
async function recall(route) {
  const { scope, as_of, attr, ...filter } = readFilters(route, FILTERS);
  const [key, ...value] = attr?.split('=') ?? [];
  const query = { text: textOf(route), as_of, filter: { ...filter, attrs: attr ? { [key]: value.join('=') } : {} }, explain: true, limit: MAX_RESULTS };
  const all = scope ? [scope] : (await listScopes()).sort((a, b) => b.memories - a.memories).map((held) => held.scope);
  const searched = all.slice(0, MAX_SCOPES);
  const groups = Array.from({ length: Math.ceil(searched.length / SCOPES_AT_ONCE) }, (_, at) => searched.slice(at * SCOPES_AT_ONCE, (at + 1) * SCOPES_AT_ONCE));
  /** @type {Decision[]} */
  const decisions = await Promise.all(groups.map((scopes) => request('POST', 'v1/recall', { ...query, scopes })));
  const results = decisions.flatMap(({ id, recalled, fix }) => recalled.map((result) => ({ query: id, result, isKnownFix: result.memory === fix?.memory })));
  // Within one answer the daemon's order stands, which puts a later fact before an earlier one.
  if (decisions.length > 1) results.sort((a, b) => b.result.score - a.result.score);
  return { results: results.slice(0, MAX_RESULTS), searched: searched.length, scopes: all.length };
}

function invitation() {
  return empty('Has this happened before?', 'The words need not match: “out of database connections” finds “pool exhausted”.',
    h('a', { class: 'button', href: pageUrl('feed') }, 'Browse the feed instead'));
}

/** @param {Occasion} query @param {Recalled} result @param {boolean} isBest @param {boolean} isKnownFix */
function resultRow(query, { memory, text, score, kind, standing, source, scope, time, fixes, latest, outdated_by, proposal, explain = [] }, isBest, isKnownFix) {
  const total = explain.reduce((sum, { value, weight }) => sum + value * weight, 0);
  return row(memory,
    spread(
      [h('div', 'title', kindBadges(kind, standing), proposal && badge('proposed to forget', 'warn'), headline(memory, text)),
        meta(memory, source, scope && `in ${scope}`, ['last seen ', when(time)], outdated_by && ['may be outdated by ', memoryLink(outdated_by)])],
      verdictButtons(query, memory),
      h('div', 'tally', h('strong', '', score.toFixed(2)), meter(score, 'Score')),
    ),
    latest && h('p', 'muted', `Latest: ${latest}`),
    fixes.length > 0 && fixBox(fixes.join('\n'), null, isKnownFix ? 'What helped' : 'That one was fixed by'),
    h('details', { open: isBest, 'data-key': `score ${memory}` }, h('summary', '', 'Why this score'), scoreTable(explain, RECALL_SIGNALS),
      meta(`The effects add up to ${signed(total)}, which on a scale from 0 to 1 is ${score.toFixed(2)}.`)),
  );
}
