// A memory as a row: what it is, how often it came, and what helped.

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
/** The shortest silence after which the daemon, too, says that an event has returned. */
const QUIET_SECONDS = 6 * 3600;

/**
 * @param {Card} card
 * @param {string} listName Tells the row from the same memory's in another list.
 * @param {boolean} isRecent Whether it may still be called new, or back.
 */
export function cardRow(card, listName, isRecent) {
  const isRepeated = card.count > 1;
  return row(`${listName} ${card.id}`,
    spread(
      [h('div', 'title', isRecent && noveltyBadge(card), badges(card), headline(card.id, card.text)),
        meta(...origin(card), card.places > 1 && `and ${card.places - 1} more`, [isRepeated && 'first ', when(card.first)], isRepeated && ['last ', when(card.last)],
          card.kind === 'event' && fixButton(card, 'link'))],
      isRepeated && h('div', 'tally', h('strong', { title: plural(card.count, 'time') }, `×${compact(card.count)}`), sparkline(card.sparkline)),
    ),
    card.fix && fixBox(card.fix, verdictButtons(card, card.id)),
    card.precedent && precedentBox(card, card.precedent),
  );
}

/** Whatever sets a memory apart from a plain event. @param {Held} memory */
export function badges({ severity, kind, standing, pinned, always, resolved, superseded_by, outdated_by }) {
  return [
    severity in SEVERITY_TONES && badge(severity, SEVERITY_TONES[severity]),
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

/** Whether its latest inputs follow a silence of most of its life. @param {Sparkline} sparkline */
export function isBack({ seconds, counts }) {
  const silentSpans = counts.length - 2 - counts.slice(0, -1).findLastIndex((count) => count > 0);
  return silentSpans > counts.length / 2 && silentSpans * seconds >= QUIET_SECONDS;
}

/** @param {Card} card */
function noveltyBadge({ kind, count, precedent, sparkline }) {
  if (kind !== 'event') return null;
  if (count > 1) return isBack(sparkline) && badge('is back', 'warn');
  return precedent ? badge('related', 'info') : badge('new', 'accent');
}
