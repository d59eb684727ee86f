// Effects that are failing, or were given up on.

import { getActivity, request } from '../api.js';
import { h } from '../dom.js';
import { plural } from '../format.js';
import { ruling } from '../parts/action.js';
import { empty, heading, list, meta, panel, row, spread, when } from '../parts/layout.js';

/** @import { Activity, Child, Page, Waiting } from '../types.js' */

/** @type {Page<Activity>} */
export const deadLetters = {
  title: 'Dead letters',
  pollMs: 5000,
  head: () => heading('Dead letters', 'Notifications, actions and questions to agents that are failing, or that deja gave up on.'),
  load: getActivity,
  render: ({ dead_letters, failing }) => [failing.length > 0 && panel('Failing', 'deja is still trying', list(failing, (effect) => effectRow(effect))), panel('Given up on', '', list(
    dead_letters.toSorted((a, b) => b.id - a.id),
    letterRow,
    empty('No dead letters', 'If a webhook or an agent keeps failing, what was meant for it waits here to be tried again.'),
  ))],
};

/** @param {Waiting} letter */
function letterRow(letter) {
  const { id, can_retry, needs_approval } = letter;
  /** @param {string} method @param {string} done */
  const clear = (method, done) => async () => {
    await request(method, `v1/dead-letters/${id}`);
    return `#${id} ${done}.`;
  };
  return effectRow(letter, h('div', 'buttons',
    can_retry && ruling('Try again', [id], clear('POST', needs_approval ? 'waits for approval under Review' : 'is being tried again')),
    ruling('Drop', [id], clear('DELETE', 'is dropped'), { class: 'danger' }),
  ));
}

/** @param {Waiting} effect @param {Child} [buttons] */
function effectRow({ id, target, call, about, subject, scope, time, attempts, problem }, buttons) {
  return row(`letter ${id}`,
    spread([h('strong', '', target), h('p', '', about), meta(`#${id}`, subject, scope && `in ${scope}`, plural(attempts, 'attempt'), when(time))], buttons),
    call && h('pre', '', call),
    h('pre', 'bad', problem),
  );
}
