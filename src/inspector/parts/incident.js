// An incident as a row, and what a person can say of one.

import { Problem, request } from '../api.js';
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
    note ? fixBox(note, null, 'Fixed by') : fix && fixBox(fix.text, fixVerdicts(incident, fix.memory), 'What helped before'),
  );
}

/** @param {Incident} incident */
export function incidentBadges(incident) {
  const { severity, ending, is_silence, is_recurrence, relapses } = incident;
  return [
    is_silence ? badge('silence', 'bad') : severityBadge(severity),
    ending ? badge(ENDINGS[ending] ?? ending, ending === 'fixed' || ending === 'resolved' ? 'good' : '') : badge('open', 'accent'),
    (is_recurrence || relapses > 0) && badge('back', 'warn'),
    isMuted(incident) && badge('muted'),
  ];
}

/** @param {Incident} incident */
export function whereAndWhen({ id, sources, subjects, scope, opened, closed }) {
  /** @param {string[]} names */
  const some = (names) => names.slice(0, PLACES_SHOWN).join(', ') + (names.length > PLACES_SHOWN ? ` and ${names.length - PLACES_SHOWN} more` : '');
  return [id, some(sources), some(subjects), scope && `in ${scope}`, ['began ', when(opened)], closed && ['ended ', when(closed)]];
}

/** @param {Incident} incident @param {string} memory That of the fix that is shown. */
export function fixVerdicts({ id }, memory) {
  /** @param {string} verdict @param {string} done */
  const say = (verdict, done) => async () => {
    await request('POST', `v1/incidents/${id}/feedback`, { [verdict]: memory });
    return done;
  };
  return h('div', 'buttons',
    ruling('Helped', say('helped', `${id} is closed as fixed.`), { class: 'small', 'data-shortcut': 'helped' }),
    ruling('Did not help', say('misled', `That fix is no longer offered for ${id}.`), { class: 'small', 'data-shortcut': 'misled' }),
  );
}

/** @param {Incident} incident */
export function noteButton({ id, title, note: recorded }) {
  const onclick = () => ask({
    title: 'What fixed it?',
    about: id,
    content: [h('p', 'muted', clip(title, 200)), field('The fix, for whoever sees this next', h('textarea', { name: 'note', rows: 4, required: true }))],
    confirm: 'Save the fix',
    submit: async ({ note }) => {
      if (!note) throw new Problem('write what fixed it, or cancel');
      await request('POST', `v1/incidents/${id}/feedback`, { note });
      return note === recorded ? 'That fix was already recorded.' : `The fix is saved, and ${id} is closed.`;
    },
  });
  return h('button', { class: 'primary', 'data-key': 'note', 'data-needs': 'review', onclick }, 'This is what fixed it…');
}
