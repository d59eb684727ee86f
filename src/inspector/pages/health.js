// Whether the daemon is well, and what it runs with.

import { get, getActivity, getStatus } from '../api.js';
import { h } from '../dom.js';
import { bytes, messageOf, number, plural, sentence } from '../format.js';
import { badge, columns, facts, heading, list, notice, panel, row, spread, when } from '../parts/layout.js';

/** @import { Page, Status } from '../types.js' */
/** @typedef {{ name: string, meaning: string, problem: string | null }} Check */

const PROBES = [
  ['healthz', 'Alive', 'No work is stuck.'],
  ['readyz', 'Ready', 'The store, the disk, the index and the bus keep up.'],
];

/** This page must work when nothing else does, so a failure is part of its data. @type {Page<{ checks: Check[], status: Status | string, undelivered: number }>} */
export const health = {
  title: 'Health',
  pollMs: 3000,
  head: () => heading('Health', 'The probes that an orchestrator sees, and what this daemon runs with.'),
  async load() {
    const probing = PROBES.map(async ([path, name, meaning]) => ({ name, meaning, problem: await get(path).then(() => null, messageOf) }));
    const counting = getActivity().then(({ dead_letters, failing }) => dead_letters.length + failing.length, () => 0);
    const [checks, status, undelivered] = await Promise.all([Promise.all(probing), getStatus().catch(messageOf), counting]);
    return { checks, status, undelivered };
  },
  render({ checks, status, undelivered }) {
    const probes = panel('Probes', '', list(checks, checkRow));
    if (typeof status === 'string') return [notice('bad', status), probes];
    const isWell = status.problems.length === 0 && checks.every(({ problem }) => !problem);
    return [
      undelivered > 0 && notice('bad', h('a', { href: '#/dead-letters' }, plural(undelivered, 'notification or action has', 'notifications or actions have')), ' not got through.'),
      isWell ? undelivered === 0 && notice('good', 'All is well.') : notice('bad', status.problems.map(sentence).join(' '), ' Run `deja doctor` on its machine.'),
      columns([probes, daemonPanel(status)], [backlogPanel(status), heldPanel(status)]),
    ];
  },
};

/** @param {Check} check */
function checkRow({ name, meaning, problem }) {
  return row(name, spread([h('strong', '', name), h('p', 'muted', problem ?? meaning)], problem ? badge('failing', 'bad') : badge('ok', 'good')));
}

/** @param {Status} status */
function daemonPanel({ version, embedder, policy, clock }) {
  return panel('Daemon', '', h('div', 'pad', facts([
    ['Version', version],
    ['Model', embedder],
    ['Forgetting', policy],
    ['The memory’s clock', clock && when(clock)],
    ['Times are shown in', Intl.DateTimeFormat().resolvedOptions().timeZone],
    ['For machines', [h('a', { href: 'metrics' }, 'Metrics'), ', ', h('a', { href: 'openapi.json' }, 'OpenAPI')]],
  ])));
}

/** @param {Status} status */
function backlogPanel({ embedding_backlog, pending_evaluations, to_review }) {
  return panel('Waiting', '', h('div', 'pad', facts([
    ['For the model', number(embedding_backlog)],
    ['For feedback', number(pending_evaluations)],
    ['For review', number(to_review)],
  ])));
}

/** @param {Status} status */
function heldPanel({ kinds, disk_bytes }) {
  return panel('Held', `${bytes(disk_bytes)} on disk`, h('div', 'pad', facts(Object.entries(kinds).map(([kind, count]) => [kind, number(count)]))));
}
