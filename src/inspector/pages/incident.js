// An incident's page: how it unfolded, and which fix fits.

import { Problem, getIncident, listIncidents, request } from '../api.js';
import { h } from '../dom.js';
import { clip, compact, dateTime, percent, period, plural } from '../format.js';
import { fixBox, severityBadge } from '../parts/card.js';
import { histogram } from '../parts/charts.js';
import { ask } from '../parts/dialog.js';
import { field } from '../parts/filters.js';
import { failedBox, fixVerdicts, incidentBadges, noteBox, noteButton, whereAndWhen } from '../parts/incident.js';
import { badge, columns, empty, facts, heading, list, memoryLink, meta, panel, row, when } from '../parts/layout.js';
import { incidentUrl, pageUrl } from '../route.js';

/** @import { Candidate, Child, Incident, Page, TimelineEntry } from '../types.js' */

const MERGE_CHOICES = '20';

/** @type {Page<Incident | null>} */
export const incident = {
  title: 'Incident',
  pollMs: 3000,
  load: ({ id }) => getIncident(id),
  render(shown, { id }) {
    if (!shown) {
      return h('div', 'panel', empty(`There is no ${clip(id, 80)}`, 'It may have been merged into another, or forgotten.',
        h('a', { class: 'button', href: pageUrl('incidents') }, 'Go to the incidents')));
    }
    document.title = `${shown.title} · deja`;
    const { title, timeline, sparkline, last, count, candidates } = shown;
    const readings = timeline.filter(({ evidence }) => evidence);
    return [
      heading(title, h('div', 'title', incidentBadges(shown), meta(...whereAndWhen(shown))), buttons(shown)),
      fixPanel(shown), failedBox(shown),
      columns(
        panel('Timeline', 'each kind of event, when it first came', h('ol', 'pad steps', timeline.map((entry) => step(entry, shown)))),
        [sparkline.counts.length > 1 && panel('Events', plural(count, 'event'), h('div', 'pad', histogram(sparkline, last))),
          readings.length > 0 && panel('Out of the ordinary', '', list(readings, ({ memory, text, evidence }) => row(`reading ${memory}`, h('strong', '', evidence), meta(text)))),
          candidates.length > 0 && panel('Earlier incidents like it', 'the closest first', list(candidates, candidateRow))],
      ),
    ];
  },
};

/** @param {Incident} shown */
function fixPanel(shown) {
  const { fix, note, candidates, is_silence } = shown;
  if (note) return noteBox(shown);
  if (fix) {
    const origin = fix.incident ? h('a', { href: incidentUrl(fix.incident) }, fix.incident) : memoryLink(fix.memory);
    return fixBox([fix.text, meta(['from ', origin], clip(fix.recorded_on, 160))], fixVerdicts(shown, fix), 'What helped before');
  }
  return !is_silence && h('div', 'help', candidates.length > 0 ? 'No earlier incident is surely the same. Compare those like it.' : 'No fix is known yet.');
}

/** @param {TimelineEntry} entry @param {Incident} shown */
function step({ time, memory, source, subject, text, severity, count }, { opened, title }) {
  const seconds = (Date.parse(time) - Date.parse(opened)) / 1000;
  return h('li', '',
    h('div', 'title', severityBadge(severity), text === title && badge('likeliest cause', 'accent'), memoryLink(memory, text)),
    meta(h('time', { datetime: time, title: time }, time === opened ? dateTime(time) : `+${period(Math.max(0, seconds))}`), source, subject, count > 1 && `×${compact(count)}`));
}

/** @param {Candidate} candidate */
function candidateRow({ incident: id, title, opened, fix, score, only_then, only_now }) {
  /** @param {string[]} texts */
  const quoted = (texts) => texts.length > 0 && [...new Set(texts)].map((text) => h('div', '', text));
  return row(id,
    h('div', '', h('a', { class: 'headline', href: incidentUrl(id) }, title), meta(id, when(opened), `${percent(score)} alike`)),
    facts([['Its fix', fix], ['Only then', quoted(only_then)], ['Only now', quoted(only_now)]]));
}

/** @param {Incident} shown */
function buttons(shown) {
  const { state, is_silence, runbook, timeline } = shown;
  /** @param {string} label @param {(shown: Incident) => unknown} open */
  const button = (label, open) => h('button', { 'data-key': label, 'data-needs': 'review', onclick: () => open(shown) }, label);
  return [
    !is_silence && noteButton(shown),
    runbook && /^https?:\/\//i.test(runbook) && h('a', { class: 'button', href: runbook, rel: 'noreferrer' }, 'Runbook'),
    !is_silence && button('Merge', merge),
    !is_silence && timeline.length > 1 && button('Split', split),
    state === 'open' && button('Close', close),
  ];
}

/** @param {Incident} shown */
function close({ id, title }) {
  ask({
    title: `Close ${id}?`,
    content: [h('p', 'muted', title), h('p', '', 'No fix is recorded. If its errors go on, they count as background.')],
    confirm: 'Close',
    submit: () => request('POST', `v1/incidents/${id}/close`).then(() => `${id} is closed.`),
  });
}

/** @param {Incident} shown */
async function merge({ id, scope }) {
  const latest = await listIncidents({ scope, limit: MERGE_CHOICES }).catch(() => []);
  const others = latest.filter((other) => other.id !== id && !other.is_silence);
  const option = (/** @type {Incident} */ other) => h('option', { value: other.id }, `${other.id}, ${other.state}, ${dateTime(other.opened)}: ${clip(other.title, 80)}`);
  ask({
    title: `Merge into ${id}`,
    content: field('The incident whose events belong to this one', h('select', { name: 'other', required: true }, h('option', { value: '' }, 'Choose one'), others.map(option))),
    confirm: 'Merge',
    submit: ({ other }) => request('POST', `v1/incidents/${id}/merge`, { with: other }).then(() => `${other} is now part of ${id}.`),
  });
}

/** @param {Incident} shown */
function split({ id, timeline }) {
  const texts = new Map(timeline.map(({ memory, source, text }) => [memory, `${source}: ${clip(text, 120)}`]));
  /** @type {Child} */
  const choices = [...texts].map(([memory, text]) => h('label', 'choice', h('input', { type: 'checkbox', name: memory }), text));
  ask({
    title: `Split ${id}`,
    content: [h('p', '', 'Which events are an incident of their own?'), choices],
    confirm: 'Split',
    submit: async (chosen) => {
      const memories = Object.keys(chosen);
      if (memories.length === 0) throw new Problem('choose at least one event');
      return `They are now ${(await request('POST', `v1/incidents/${id}/split`, { memories })).id}.`;
    },
  });
}
