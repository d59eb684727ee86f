// The front page: what is wrong now, the hand-over, and the routine folded away.

import { get, listIncidents, listMemories, listOpenIncidents } from '../api.js';
import { h } from '../dom.js';
import { cardRow, loadPresent } from '../parts/card.js';
import { isPeriod, readFilters } from '../parts/filters.js';
import { incidentRow } from '../parts/incident.js';
import { columns, empty, heading, list, liveSwitch, notice, panel } from '../parts/layout.js';
import { changedUrl, pageUrl } from '../route.js';

/** @import { Brief, Card, Incident, Page, Route } from '../types.js' */

const PERIODS = [['12h', '12 hours'], ['24h', 'A day'], ['7d', 'A week']];
const SEVERITIES = ['critical', 'error', 'warning'];
const LATEST_INCIDENTS = 8;
/** Warnings and routine lines are picked from this many memories each. */
const CANDIDATES = '40';
const ROWS = 8;

/** @type {Page<{ brief: Brief, open: Incident[], latest: Incident[], severe: Card[], active: Card[], present: number }>} */
export const incidents = {
  title: 'Incidents',
  params: ['since', 'scope', 'paused'],
  pollMs: 2000,
  head: (route) => heading('Incidents', lead(route), liveSwitch(route)),
  async load(route) {
    const scope = route.params.get('scope');
    /** @type {Record<string, string>} */
    const where = scope ? { scope } : {};
    const since = isPeriod(periodOf(route)) ? periodOf(route).replace(' ', '') : readFilters(route, ['since']).since;
    const [brief, open, latest, severe, active, present] = await Promise.all([
      get('v1/brief', { ...where, since }),
      // The hand-over is cut off at the latest incidents, which a long outage is not among.
      listOpenIncidents(where),
      listIncidents({ ...where, state: 'closed', limit: String(LATEST_INCIDENTS) }),
      listMemories({ ...where, kind: 'event', severity: 'warning', order: 'latest', limit: CANDIDATES }),
      listMemories({ ...where, kind: 'event', order: 'latest', limit: CANDIDATES }),
      loadPresent(),
    ]);
    // Its start moves with the clock, and would have the page drawn again each time.
    return { brief: { ...brief, since: '' }, open, latest, severe: severe.memories, active: active.memories, present };
  },
  render({ brief, open, latest, severe, active, present }, route) {
    const scope = route.params.get('scope') ?? '';
    const over = [...brief.new, ...brief.back];
    if (active.length + open.length + latest.length === 0) return h('div', 'panel', scope ? emptyScope(scope) : firstSteps());
    const told = new Set([...open, ...over, ...latest].flatMap(({ timeline }) => timeline.map(({ memory }) => memory)));
    const others = severe.filter(({ id }) => !told.has(id)).sort((a, b) => rank(a.severity) - rank(b.severity) || b.count - a.count);
    const routine = active.filter(({ severity }) => !SEVERITIES.includes(severity)).sort((a, b) => b.count - a.count);
    return [
      open.length > 0
        ? panel('Open', 'the most severe first', list(open.toSorted((a, b) => rank(a.severity) - rank(b.severity)), incidentRow))
        : notice('good', `No incident is open${scope && ` in ${scope}`}.`),
      columns(
        [handOver(brief, route), over.length === 0 && latest.length > 0 && panel('Earlier incidents', 'the latest first', list(latest, incidentRow))],
        [others.length > 0 && panel('Other warnings and errors', h('a', { href: pageUrl('feed', { scope, severity: 'warning', order: 'severity' }) }, 'All of them'),
          list(others.slice(0, ROWS), (card) => cardRow(withoutLookalike(card), 'warning', present))),
        routine.length > 0 && h('details', { class: 'panel folded', 'data-key': 'routine' }, h('summary', '', 'Routine, the most frequent first'),
          list(routine.slice(0, ROWS), (card) => cardRow(card, 'routine', present)))],
      ),
    ];
  },
};

/** @param {Route} route */
function lead(route) {
  const scope = route.params.get('scope');
  if (!scope) return 'What is wrong now, and what happened while you were away.';
  return [`Only the scope ${scope}. `, h('a', { href: changedUrl(route, { scope: '' }) }, 'Show all scopes')];
}

/** @param {Route} route */
function periodOf({ params }) {
  return params.get('since') || PERIODS[0][0];
}

/** A similar event with no fix would triple the row's height, and tell nothing. @param {Card} card */
function withoutLookalike(card) {
  return card.precedent?.fix ? card : { ...card, precedent: null };
}

/** @param {string} severity */
function rank(severity) {
  return SEVERITIES.includes(severity) ? SEVERITIES.indexOf(severity) : SEVERITIES.length;
}

/** @param {Brief} brief @param {Route} route */
function handOver(brief, route) {
  const chosen = periodOf(route);
  const offered = PERIODS.some(([since]) => since === chosen) ? PERIODS : [...PERIODS, [chosen, isPeriod(chosen) ? chosen : `Since ${chosen}`]];
  const periods = offered.map(([since, name]) => h('a', { class: 'button quiet', href: changedUrl(route, { since }), 'aria-current': since === chosen && 'true' }, name));
  const over = [...brief.new, ...brief.back].sort((a, b) => Date.parse(b.opened) - Date.parse(a.opened));
  const unfixed = over.filter(({ id }) => brief.without_fix.includes(id)).length;
  return panel('Hand-over', h('span', 'buttons', periods),
    h('p', 'pad muted', over.length > 0 ? `${brief.new.length} new, ${brief.back.length} back, and ${unfixed} of them with no fix yet.` : 'No incident has ended in this period.'),
    list(over, incidentRow));
}

/** @param {string} scope */
function emptyScope(scope) {
  return empty(`The scope ${scope} has no events`, 'Its name must match exactly.');
}

function firstSteps() {
  return empty('No events yet', 'Send one, and it appears here within seconds.',
    h('pre', '', `curl ${location.origin}${location.pathname}v1/events -d '{"text":"ERROR disk /var is full on web-12"}'`));
}
