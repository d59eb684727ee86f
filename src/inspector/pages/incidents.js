// The front page: what is wrong now, the hand-over, and the routine folded away.

import { get, listIncidents, listMemories } from '../api.js';
import { h } from '../dom.js';
import { cardRow, presentOf } from '../parts/card.js';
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

/** @type {Page<{ brief: Brief, latest: Incident[], severe: Card[], active: Card[] }>} */
export const incidents = {
  title: 'Incidents',
  params: ['since', 'scope', 'paused'],
  pollMs: 2000,
  head: (route) => heading('Incidents', 'What is wrong now, and what happened while you were away.', liveSwitch(route)),
  async load(route) {
    const scope = route.params.get('scope');
    /** @type {Record<string, string>} */
    const where = scope ? { scope } : {};
    const [brief, latest, severe, active] = await Promise.all([
      get('v1/brief', { ...where, since: periodOf(route) }),
      listIncidents({ ...where, state: 'closed', limit: String(LATEST_INCIDENTS) }),
      listMemories({ ...where, kind: 'event', severity: 'warning', order: 'latest', limit: CANDIDATES }),
      listMemories({ ...where, kind: 'event', order: 'latest', limit: CANDIDATES }),
    ]);
    // Its start moves with the clock, and would have the page drawn again each time.
    return { brief: { ...brief, since: '' }, latest, severe: severe.memories, active: active.memories };
  },
  render({ brief, latest, severe, active }, route) {
    const open = [...brief.open, ...brief.silent].sort((a, b) => rank(a.severity) - rank(b.severity));
    const over = [...brief.new, ...brief.back];
    if (active.length + open.length + latest.length === 0) return h('div', 'panel', firstSteps());
    const present = presentOf(active);
    const told = new Set([...open, ...over, ...latest].flatMap(({ timeline }) => timeline.map(({ memory }) => memory)));
    const others = severe.filter(({ id }) => !told.has(id)).sort((a, b) => rank(a.severity) - rank(b.severity) || b.count - a.count);
    const routine = active.filter(({ severity }) => !SEVERITIES.includes(severity)).sort((a, b) => b.count - a.count);
    return [
      open.length > 0 ? panel('Open', 'the most severe first', list(open, incidentRow)) : notice('good', 'No incident is open.'),
      columns(
        [handOver(brief, route), over.length === 0 && latest.length > 0 && panel('Earlier incidents', 'the latest first', list(latest, incidentRow))],
        [others.length > 0 && panel('Other warnings and errors', h('a', { href: pageUrl('feed', { severity: 'warning', order: 'severity' }) }, 'All of them'),
          list(others.slice(0, ROWS), (card) => cardRow(card, 'warning', present))),
        routine.length > 0 && h('details', { class: 'panel folded', 'data-key': 'routine' }, h('summary', '', 'Routine, the most frequent first'),
          list(routine.slice(0, ROWS), (card) => cardRow(card, 'routine', present)))],
      ),
    ];
  },
};

/** @param {Route} route */
function periodOf({ params }) {
  return params.get('since') || PERIODS[0][0];
}

/** @param {string} severity */
function rank(severity) {
  return SEVERITIES.includes(severity) ? SEVERITIES.indexOf(severity) : SEVERITIES.length;
}

/** @param {Brief} brief @param {Route} route */
function handOver(brief, route) {
  const periods = PERIODS.map(([since, name]) => h('a', { class: 'button quiet', href: changedUrl(route, { since }), 'aria-current': since === periodOf(route) && 'true' }, name));
  const over = [...brief.new, ...brief.back].sort((a, b) => Date.parse(b.opened) - Date.parse(a.opened));
  const unfixed = over.filter(({ id }) => brief.without_fix.includes(id)).length;
  return panel('Hand-over', h('span', 'buttons', periods),
    h('p', 'pad muted', over.length > 0 ? `${brief.new.length} new, ${brief.back.length} back, and ${unfixed} of them with no fix yet.` : 'No incident has ended in this period.'),
    list(over, incidentRow));
}

function firstSteps() {
  return empty('No events yet', 'Send one, and it appears here within seconds.',
    h('pre', '', `curl ${location.origin}${location.pathname}v1/events -d '{"text":"ERROR disk /var is full on web-12"}'`));
}
