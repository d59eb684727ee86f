// An incident as a row, and what a person can say of one.

import { Problem, getIncident, request } from '../api.js';
import { h } from '../dom.js';
import { clip, plural } from '../format.js';
import { incidentUrl } from '../route.js';
import { ruling } from './action.js';
import { fixBox, isMuted, severityBadge, tally } from './card.js';
import { ask } from './dialog.js';
import { field } from './filters.js';
import { badge, meta, row, spread, when } from './layout.js';

/** @import { Incident } from '../types.js' */

const PLACES_SHOWN = 4;
/** @type {Record<string, string>} */
const ENDINGS = { fixed: 'fixed', resolved: 'resolved', quiet: 'fell quiet', returned: 'heard from again', background: 'background', dismissed: 'closed' };

/** @param {Incident} incident */
export function incidentRow(incident) {
  const { id, title, count, sparkline, note, fix, candidates } = incident;
  return row(id,
    spread(
      [h('div', 'title', incidentBadges(incident), h('a', { class: 'headline', href: incidentUrl(id) }, title)),
        meta(...whereAndWhen(incident), !fix && !note && candidates.length > 0 && `${plural(candidates.length, 'earlier fix', 'earlier fixes')} may fit`)],
      count > 1 && tally(count, sparkline),
    ),
    note ? noteBox(incident) : fix && fixBox(fix.text, fixVerdicts(incident, fix), 'What helped before'),
  );
}

/** A merge can leave an open incident with the fix of an earlier one. @param {Incident} incident */
export function noteBox({ note, state }) {
  return fixBox(note, null, state === 'open' ? 'Recorded earlier, but it is still open' : 'Fixed by');
}

/** @param {Incident} incident */
export function incidentBadges(incident) {
  const { severity, ending, is_silence, is_recurrence, relapses, fix } = incident;
  return [
    is_silence ? badge('silence', 'bad') : severityBadge(severity),
    ending ? badge(ENDINGS[ending] ?? ending, ending === 'fixed' || ending === 'resolved' ? 'good' : '') : badge('open', 'accent'),
    (is_recurrence || relapses > 0 || fix?.incident !== undefined) && badge('back', 'warn'),
    isMuted(incident) && badge('muted'),
  ];
}

/** @param {Incident} incident */
export function whereAndWhen({ id, sources, subjects, scope, opened, closed }) {
  /** @param {string[]} names */
  const some = (names) => names.slice(0, PLACES_SHOWN).join(', ') + (names.length > PLACES_SHOWN ? ` and ${names.length - PLACES_SHOWN} more` : '');
  return [id, some(sources), some(subjects), scope && `in ${scope}`, ['began ', when(opened)], closed && ['ended ', when(closed)]];
}

/** @param {Incident} incident @param {{ memory: string, text: string }} fix The one that is shown. */
export function fixVerdicts(incident, { memory, text }) {
  const { id } = incident;
  /** @param {string} verdict @param {string} done */
  const say = (verdict, done) => async () => {
    const { fix } = await reread(incident);
    if (fix?.memory !== memory || fix.text !== text) throw new Problem(`that fix is no longer offered for ${id}, so nothing was recorded`);
    await request('POST', `v1/incidents/${id}/feedback`, { [verdict]: memory });
    return done;
  };
  return h('div', 'buttons',
    ruling('Helped', [id, text], say('helped', `${id} is closed as fixed.`), { class: 'small', 'data-shortcut': 'helped' }),
    ruling('Did not help', [id, text], say('misled', `That fix is no longer offered for ${id}.`), { class: 'small', 'data-shortcut': 'misled' }),
  );
}

/** @param {Incident} incident */
export function failedBox({ id, failed_fix: fix }) {
  const undo = async () => {
    await request('POST', `v1/incidents/${id}/feedback`, { withdrawn: fix?.memory });
    return `That verdict on ${id} is taken back.`;
  };
  return fix && fixBox(fix.text, h('div', 'buttons', ruling('Undo', [id, fix.text], undo, { class: 'small' })), 'Did not help');
}

/** @param {Incident} incident */
export function noteButton(incident) {
  const { id, title, note: recorded } = incident;
  const onclick = () => ask({
    title: 'What fixed it?',
    about: id,
    content: [
      h('p', 'muted', clip(title, 200)),
      recorded && fixBox(recorded, null, 'It takes the place of'),
      field('The fix, for whoever sees this next', h('textarea', { name: 'note', rows: 4, required: true })),
    ],
    confirm: 'Save the fix',
    submit: async ({ note }) => {
      if (!note) throw new Problem('write what fixed it, or cancel');
      await reread(incident);
      await request('POST', `v1/incidents/${id}/feedback`, { note });
      return note === recorded ? 'That fix was already recorded.' : `The fix is saved, and ${id} is closed.`;
    },
  });
  return h('button', { class: 'primary', 'data-key': 'note', 'data-needs': 'review', onclick }, 'This is what fixed it…');
}

/** An incident has one fix, so feedback from a stale page would overwrite a colleague's. @param {Incident} shown */
async function reread({ id, note }) {
  const current = await getIncident(id);
  if (!current) throw new Problem(`${id} has been merged into another or forgotten, so nothing was recorded`);
  if (current.note && current.note !== note) throw new Problem(`nothing was recorded, since ${id} has meanwhile been given the fix “${clip(current.note, 200)}”`);
  return current;
}
