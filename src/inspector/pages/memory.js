// A memory's page: all that is held about it.

import { getMemory, getStatus, getWhy } from '../api.js';
import { h } from '../dom.js';
import { bytes, clip, number, percent, plural } from '../format.js';
import { badges, fixBox, isMuted, origin, precedentBox } from '../parts/card.js';
import { histogram } from '../parts/charts.js';
import { fixButton, verdictButtons } from '../parts/feedback.js';
import { attrFacts, badge, columns, empty, facts, heading, headline, list, memoryLink, meta, notice, panel, row, spread, when } from '../parts/layout.js';
import { rulingButtons, successionButtons } from '../parts/rulings.js';
import { pageUrl } from '../route.js';
import { editButtons, noteButtons, splitButton } from './memory-edits.js';
import { changeInWords, historyPanel, retentionPanel, strengthPanel } from './memory-story.js';

/** @import { Link, Media, Memory, Page, Why } from '../types.js' */

/** @type {Record<string, string>} */
const LINK_LABELS = {
  helped: 'helped', misled: 'misled', followed: 'followed by', supersedes: 'replaced', part_of: 'part of', evidence: 'evidence',
};

/** @type {Page<{ why: Why | null, linked: string[], clock: string | null }>} */
export const memory = {
  title: 'Memory',
  pollMs: 3000,
  async load({ id }) {
    const [why, status] = await Promise.all([id ? getWhy(id) : null, getStatus()]);
    // To the minute, or the page would be drawn again each time.
    const clock = status.clock && `${status.clock.slice(0, 16)}:59.999Z`;
    const others = await Promise.all((why?.memory?.links ?? []).map((link) => getMemory(link.memory)));
    return { why, clock, linked: others.map((other) => (other ? titleOf(other) : 'A forgotten memory')) };
  },
  render({ why, linked, clock }, { id }) {
    if (!why) return unknown(id);
    const { memory, retention, history } = why;
    if (!memory) return forgotten(why);
    document.title = `${titleOf(memory)} · deja`;
    return [
      heading(titleOf(memory), h('div', 'title', badges(memory), meta(memory.id, ...origin(memory))), editButtons(memory)),
      notices(memory),
      columns(
        [helpPanel(memory), textPanel(memory), sightingsPanel(memory), placesPanel(memory), examplesPanel(memory), mediaPanel(memory.media), linksPanel(memory.links, linked)],
        [strengthPanel(memory, history, clock), retention && retentionPanel(retention), historyPanel(memory, history)],
      ),
    ];
  },
};

/** @param {Memory} memory */
function titleOf({ title, text }) {
  return clip(title || text.trim().split('\n', 1)[0], 160);
}

/** @param {string} id */
function unknown(id) {
  return h('div', 'panel', empty(
    id ? `No memory or event has the id "${clip(id, 80)}"` : 'The address names no memory',
    'A memory’s id looks like m42; an event’s is the one that its sender gave. Check the link, or search for what it said.',
    h('a', { class: 'button', href: pageUrl('search') }, 'Search'),
  ));
}

/** @param {Why} why */
function forgotten({ id, history }) {
  const end = history.at(-1);
  return h('div', 'panel', empty(`${id} is forgotten`,
    [end && [changeInWords(end.change), ' (', when(end.time), '). '], 'Its text is gone. To keep a memory, pin it or record its fix.'],
    h('a', { class: 'button', href: pageUrl('search') }, 'Search for its like'),
  ));
}

/** @param {Memory} memory */
function notices(memory) {
  const { standing, proposal, author, concerns, superseded_by, outdated_by, muted_until, gist } = memory;
  return [
    (standing === 'draft' || proposal) && notice('warn', spread([
      standing === 'draft' && h('p', '', `A draft by ${author ?? 'an agent'}, which no person has checked.`, concerns && [' It concerns ', memoryLink(concerns), '.']),
      proposal && h('p', '', `${proposal.by} proposes to forget it: ${proposal.reason}`),
    ], rulingButtons(memory))),
    standing === 'archived' && notice('warn', 'It is archived: kept for the record, and never recalled.'),
    superseded_by && notice('warn', spread(h('p', '', 'This is no longer so. The later fact ', memoryLink(superseded_by), ' replaced it.'), successionButtons(memory))),
    outdated_by && notice('warn', spread(h('p', '', 'This may be outdated. The later fact ', memoryLink(outdated_by), ' seems to speak of the same matter.'), successionButtons(memory))),
    muted_until && isMuted(memory) && notice('warn', 'Its repeats are muted. That ends ', when(muted_until), '.'),
    gist && notice('warn', 'Only its gist is left; the rest was dropped to hold memory.max_bytes.'),
  ];
}

/** @param {Memory} memory */
function helpPanel(memory) {
  const { id, scope, events, fixes, precedent, kind } = memory;
  const occasion = { id, scope, event: events[0] };
  const isKnown = fixes.length > 0 || precedent !== null;
  if (kind !== 'event' && !isKnown) return null;
  return panel('What helped', fixButton(memory, 'small'), h('div', 'pad stack tight',
    fixes.map((note, at) => fixBox(
      [note.text, meta(when(note.time), `on ${clip(note.recorded_on, 120)}`, note.failed > 0 && `did not hold ${plural(note.failed, 'time')}`, ...noteButtons(id, note))],
      at === 0 && verdictButtons(occasion, id), 'Recorded fix',
    )),
    precedent && precedentBox(occasion, precedent),
    !isKnown && h('p', 'muted', 'No fix is known yet. Record one, and it is shown the next time that this happens.'),
  ));
}

/** @param {Memory} memory */
function textPanel({ text, attrs }) {
  return panel('Text', '', h('div', 'pad stack tight', h('pre', { tabindex: 0 }, text), attrFacts(attrs)));
}

/** @param {Memory} memory */
function sightingsPanel({ count, first, last, sparkline, events }) {
  return panel('Seen', plural(count, 'time'), h('div', 'pad stack',
    sparkline.counts.length > 1 && histogram(sparkline, last),
    facts([['First', when(first)], ['Last', count > 1 && when(last)], ['Latest ids', events.length > 0 && h('code', '', events.join(', '))]]),
  ));
}

/** @param {Memory} memory */
function placesPanel({ seen_on }) {
  return seen_on.length > 0 && panel('Sources and subjects', 'each with its latest wording', list(seen_on, (part) => row(`place ${seen_on.indexOf(part)}`,
    part.text && h('code', '', part.text),
    meta(part.source, part.subject, plural(part.count, 'time'), ['last ', when(part.last)], part.resolved && 'resolved'),
  )));
}

/** @param {Memory} memory */
function examplesPanel({ id, examples, splittable }) {
  /** @param {string} example */
  const action = (example) => (splittable.includes(example) ? splitButton(id, example) : h('small', '', 'only its values differ'));
  return examples.length > 0 && panel('Examples', 'other wordings that joined it',
    list(examples, (example) => row(`example ${example}`, spread(h('code', '', example), action(example)))));
}

/** @param {Media[]} media */
function mediaPanel(media) {
  const imagesFirst = media.toSorted((a, b) => Number(b.is_image) - Number(a.is_image));
  return media.length > 0 && panel('Media', number(media.length), h('div', 'pad gallery', imagesFirst.map((file) => {
    const [href, name] = [`v1/media/${file.sha256}`, file.name || 'file'];
    return h('figure', '',
      file.is_image && h('a', { href }, h('img', { src: href, alt: file.caption || name, loading: 'lazy' })),
      h('figcaption', '', h('a', { href, download: name }, name), meta(file.caption, bytes(file.bytes))),
    );
  })));
}

/** @param {Link[]} links @param {string[]} titles */
function linksPanel(links, titles) {
  return links.length > 0 && panel('Links', 'they grow with use, and fade', list(links, (link) => row(`${link.kind} ${link.memory}`, spread(
    h('div', 'title', badge(LINK_LABELS[link.kind] ?? link.kind), headline(link.memory, titles[links.indexOf(link)])),
    h('span', { class: 'muted', title: 'The link’s weight' }, percent(link.weight)),
  ))));
}
