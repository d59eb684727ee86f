// The mind at work: its phase, working memory, goals, budget and learning.

import { get, getActivity, getStatus, request } from '../api.js';
import { h } from '../dom.js';
import { bytes, compact, number, percent, plural, sentence, signed } from '../format.js';
import { action } from '../parts/action.js';
import { meter } from '../parts/charts.js';
import { urlForm } from '../parts/filters.js';
import { attrFacts, badge, columns, empty, facts, figure, heading, headline, list, meta, panel, row, spread, when } from '../parts/layout.js';

/** @import { Activity, Goal, Gone, Learned, Page, Slot, Status } from '../types.js' */

const PHASES = ['perceive', 'recall', 'act', 'consolidate', 'idle'];
/** With fewer uses, calibration is mostly noise. */
const USES_TO_JUDGE = 20;
/** Calibration within this of a half counts as chance. */
const CHANCE_MARGIN = 0.05;
const FORGOTTEN_COUNTED = '500';
const FORGOTTEN_ROWS = 10;
const SOURCE_ROWS = 5;

/** @type {Page<[Status, Slot[], Activity, Learned, Gone[]]>} */
export const mind = {
  title: 'Mind',
  params: ['scope'],
  pollMs: 3000,
  head: (route) => heading('Mind', 'What deja has in mind, what it is working on, and what it lets go.',
    urlForm(route, h('div', 'buttons',
      h('input', { name: 'scope', value: route.params.get('scope'), placeholder: 'The default scope', 'aria-label': 'Scope' }),
      h('button', '', 'Show'),
    ))),
  load({ params }) {
    const scope = params.get('scope') ?? '';
    return Promise.all([getStatus(), get('v1/working-memory', { scope }), getActivity(), get('v1/learned'), get('v1/forgotten', { limit: FORGOTTEN_COUNTED })]);
  },
  render: ([status, slots, activity, learned, gone]) => [
    figures(status),
    columns(
      [panel('Open goals', '', list(activity.goals, goalRow, empty('No open goals', 'When an agent takes on an event, its goal and steps appear here.'))),
        panel('Working memory', `${plural(slots.length, 'slot')}, the most salient first`, list(slots, slotRow,
          empty('Nothing is in mind', 'New events take a slot, and fade within the hour. Each scope has its own slots; name one above.')))],
      [learningPanel(learned), timersPanel(activity.timers), forgottenPanel(gone, status)],
    ),
  ],
};

/** @param {Status} status */
function figures({ phase, items, max_items, disk_bytes, max_bytes, inputs, scopes }) {
  return h('div', 'figures',
    figure('Phase', phase, h('ol', 'phases', PHASES.map((name) => h('li', { title: name, 'aria-label': name, 'aria-current': name === phase && 'step' }))),
      meta(PHASES.slice(0, -1).join(', '))),
    figure('Memories', number(items), meter(items / max_items, 'Memories'), meta(`${percent(items / max_items)} of ${number(max_items)}`)),
    figure('Disk', bytes(disk_bytes), meter(disk_bytes / max_bytes, 'Disk'), meta(`${percent(disk_bytes / max_bytes)} of ${bytes(max_bytes)}`)),
    figure('Inputs taken in', number(inputs), meta(`in ${plural(scopes, 'scope')}`)),
  );
}

/** @param {Slot} slot */
function slotRow({ memory, text, count, salience, pinned }) {
  const toggle = async () => {
    await request(pinned ? 'DELETE' : 'PUT', `v1/working-memory/${memory}`);
    return `${memory} is ${pinned ? 'out of' : 'held in'} working memory.`;
  };
  return row(`slot ${memory}`, spread(
    h('div', 'title', pinned && badge('held', 'accent'), headline(memory, text)),
    h('div', 'tally',
      count > 1 && h('span', 'muted', `×${compact(count)}`),
      meter(salience, 'Salience'),
      action(pinned ? 'Drop' : 'Hold', toggle, { class: 'small' }),
    ),
  ));
}

/** @param {Goal} goal */
function goalRow({ id, title, agent, scope, prompt, steps, steps_left, tokens_left, deadline }) {
  return row(`goal ${id}`,
    h('div', '', h('strong', '', title), h('p', 'muted', prompt),
      meta(agent, scope && `in ${scope}`, `${plural(steps_left, 'step')} left`, `${compact(tokens_left)} tokens left`, ['ends ', when(deadline)])),
    steps.length > 0 && h('ol', 'steps', steps.map(({ action, args, ok, declined, output }) => h('li', '',
      h('div', 'title', h('code', '', action), ok ? badge('ok', 'good') : declined ? badge('not run') : badge('failed', 'bad')),
      attrFacts(args),
      output && h('pre', '', output),
    ))),
  );
}

/** @param {Learned} learned */
function learningPanel({ uses, regrets, calibration, sources }) {
  const rated = sources.filter(({ worth }) => Math.abs(worth) >= 0.005).sort((a, b) => b.worth - a.worth).slice(0, SOURCE_ROWS);
  return panel('Is learning paying off?', learningVerdict(uses, calibration), h('div', 'pad stack tight',
    uses < USES_TO_JUDGE
      ? h('p', '', `It takes about ${USES_TO_JUDGE} uses to tell. Each “Helped” in the feed is one.`)
      : [h('p', '', `A memory that proved useful had been rated above a random one ${percent(calibration)} of the time. Chance is 50%.`), meter(calibration, 'Calibration')],
    facts([
      ['Learned from', plural(uses, 'use')],
      ['Missed once forgotten', [plural(regrets, 'time'), regrets > 0 && '. If this keeps rising, raise the budget.']],
      ['Worth of sources', rated.length > 0 && rated.map(({ source, worth }) => h('div', '', `${source} ${signed(worth)}`))],
    ]),
  ));
}

/** @param {number} uses @param {number} calibration */
function learningVerdict(uses, calibration) {
  if (uses < USES_TO_JUDGE) return badge('too early to say');
  if (calibration > 0.5 + CHANCE_MARGIN) return badge('yes', 'good');
  return calibration < 0.5 - CHANCE_MARGIN ? badge('worse than chance', 'bad') : badge('no better than chance', 'warn');
}

/** @param {Activity['timers']} timers */
function timersPanel(timers) {
  return timers.length > 0 && panel('Timers', '', list(timers, ([time, text]) => row(`timer ${time} ${text}`, h('div', '', text, meta(when(time))))));
}

/** @param {Gone[]} gone @param {Status} status */
function forgottenPanel(gone, { forgotten }) {
  const groups = [...Map.groupBy(gone, ({ kind, source, why }) => JSON.stringify([kind, source, why]))].sort(([, a], [, b]) => b.length - a.length);
  return panel('Forgotten lately', forgotten > 0 && `${number(forgotten)} in all, for the budget`, list(
    groups.slice(0, FORGOTTEN_ROWS),
    ([key, alike]) => {
      const { kind, source, why, time } = alike[0];
      const earliest = alike[alike.length - 1].time;
      return row(`gone ${key}`, h('div', '', kind && badge(kind), ' ', h('strong', '', plural(alike.length, 'memory', 'memories')),
        source && ` from ${source}`, meta(sentence(why), earliest !== time && ['from ', when(earliest)], ['last ', when(time)])));
    },
    empty('Nothing has been forgotten', 'Once the budget is full, what is least likely to be used goes first.'),
  ));
}
