// A memory as a row: what it is, how often it came, and what helped.

import { listMemories } from '../api.js';
import { h } from '../dom.js';
import { compact, plural } from '../format.js';
import { pageUrl } from '../route.js';
import { sparkline } from './charts.js';
import { fixButton, verdictButtons } from './feedback.js';
import { badge, headline, memoryLink, meta, row, spread, when } from './layout.js';

/** @import { Card, Child, Held, Precedent, Sparkline } from '../types.js' */
/** @import { Occasion } from './feedback.js' */

/** @type {Record<string, string>} */
const SEVERITY_TONES = { warning: 'warn', error: 'bad', critical: 'solid' };
/** The daemon's reasons for surfacing a repeat. @type {Record<string, string>} */
const MARKS = { returned: 'back', relapse: 'relapse', burst: 'burst', unusual: 'unusual', new_value: 'new value', new_subject: 'spreading' };
const HOUR_MS = 3_600_000;
/** A mark is shown for this long after what earned it. */
const MARK_MS = 24 * HOUR_MS;

/**
 * @param {Card} card
 * @param {string} listName Tells the row from the same memory's in another list.
 * @param {number} present The time of the latest input, which in an old file is long ago.
 */
export function cardRow(card, listName, present) {
  const isRepeated = card.count > 1;
  const others = card.subjects.filter((subject) => subject !== card.subject);
  const unnamed = card.places - 1 - others.length;
  return row(`${listName} ${card.id}`,
    spread(
      [h('div', 'title', markOf(card, present), badges(card), headline(card.id, card.message)),
        meta(...origin(card), others.join(', '), unnamed > 0 && `and ${plural(unnamed, 'more place')}`, isRepeated ? ['last seen ', when(card.last)] : when(card.first),
          card.kind === 'event' && fixButton(card, 'link'))],
      isRepeated && tally(card.count, card.sparkline),
    ),
    card.fix && fixBox(card.fix, verdictButtons(card, card.id)),
    card.precedent && (card.precedent.fix || card.severity in SEVERITY_TONES) && precedentBox(card, card.precedent),
  );
}

/** The time of the latest input, whatever a list is filtered by. To the hour, so that it seldom causes a redraw. */
export async function loadPresent() {
  const { memories: [latest] } = await listMemories({ kind: 'event', order: 'latest', limit: '1' });
  const present = Math.min(Date.now(), latest ? Date.parse(latest.last) : Infinity);
  return present - (present % HOUR_MS);
}

/** @param {number} count @param {Sparkline} spans */
export function tally(count, spans) {
  return h('div', 'tally', spans.counts.length > 1 && sparkline(spans), h('strong', { title: plural(count, 'time') }, `×${compact(count)}`));
}

/** @param {string} severity */
export function severityBadge(severity) {
  return severity in SEVERITY_TONES && badge(severity, SEVERITY_TONES[severity]);
}

/** @param {{ muted_until: string | null }} held */
export function isMuted({ muted_until }) {
  return muted_until !== null && Date.parse(muted_until) > Date.now();
}

/** Whatever sets a memory apart from a plain event. @param {Held} memory */
export function badges(memory) {
  const { severity, kind, standing, pinned, always, resolved, superseded_by, outdated_by } = memory;
  return [
    severityBadge(severity),
    isMuted(memory) && badge('muted'),
    kindBadges(kind, standing),
    resolved && badge('resolved'),
    pinned && badge('pinned'),
    always && badge('standing rule'),
    superseded_by && badge('superseded'),
    outdated_by && badge('may be outdated', 'warn'),
  ];
}

/** @param {string} kind @param {string} standing */
export function kindBadges(kind, standing) {
  return [kind !== 'event' && badge(kind), standing !== 'recorded' && badge(standing, standing === 'draft' ? 'warn' : '')];
}

/** Its source, subject and scope, each a link to the feed of its like. @param {Held} memory */
export function origin({ source, subject, scope }) {
  return Object.entries({ source, subject, scope }).map(([name, value]) => value
    && h('a', { href: pageUrl('feed', { [name]: value }), title: `All with this ${name}` }, name === 'scope' && 'in ', value));
}

/** @param {Child} text @param {Child} [buttons] */
export function fixBox(text, buttons, label = 'What helped') {
  return h('div', 'help known', spread([h('span', 'label', label), h('div', 'prose', text)], buttons));
}

/** @param {Occasion} occasion @param {Precedent} precedent */
export function precedentBox(occasion, { memory, text, time, fix, standing, is_known_fix }) {
  const event = h('div', fix && is_known_fix ? 'muted' : '', memoryLink(memory, text), h('span', 'muted', ' · last seen ', when(time)));
  return h('div', is_known_fix ? 'help known' : 'help', spread(
    [h('span', 'label', is_known_fix ? 'What helped before' : 'A similar event'),
      standing === 'draft' && badge('draft', 'warn'),
      is_known_fix ? [fix && h('div', 'prose', fix), event] : [event, fix && h('div', 'prose muted', `That one was fixed by: ${fix}`)]],
    verdictButtons(occasion, memory),
  ));
}

/** What the daemon lately found to be news in it. @param {Card} card @param {number} present */
export function markOf({ kind, first, reason, reason_time }, present) {
  /** @param {string} time */
  const isRecent = (time) => present - Date.parse(time) < MARK_MS;
  if (reason && reason_time && isRecent(reason_time)) return badge(MARKS[reason] ?? reason, 'warn');
  return kind === 'event' && isRecent(first) && badge('new', 'accent');
}
