// Effects that were given up on.

import { getActivity, request } from '../api.js';
import { h } from '../dom.js';
import { number, plural } from '../format.js';
import { action } from '../parts/action.js';
import { attrFacts, empty, heading, list, meta, panel, row, spread, when } from '../parts/layout.js';

/** @import { Activity, Page, Waiting } from '../types.js' */

/** @type {Page<Activity>} */
export const deadLetters = {
  title: 'Dead letters',
  pollMs: 5000,
  head: () => heading('Dead letters', 'Notifications, actions and questions to agents that deja gave up on.'),
  load: getActivity,
  render: ({ dead_letters, outbox }) => panel('Given up on', outbox > 0 && `${number(outbox)} more in the outbox`, list(
    dead_letters.toSorted((a, b) => b.id - a.id),
    letterRow,
    empty('No dead letters', 'If a webhook or an agent keeps failing, what was meant for it waits here to be tried again.'),
  )),
};

/** @param {Waiting} letter */
function letterRow({ id, target, args, about, scope, time, attempts, problem }) {
  /** @param {string} method @param {string} done */
  const clear = (method, done) => async () => {
    await request(method, `v1/dead-letters/${id}`);
    return `#${id} ${done}.`;
  };
  return row(`letter ${id}`,
    spread(
      [h('strong', '', target), h('p', '', about), meta(`#${id}`, scope && `in ${scope}`, plural(attempts, 'attempt'), when(time))],
      h('div', 'buttons', action('Try again', clear('POST', 'is being tried again')), action('Drop', clear('DELETE', 'is dropped'), { class: 'danger' })),
    ),
    h('pre', 'bad', problem),
    attrFacts(args),
  );
}
