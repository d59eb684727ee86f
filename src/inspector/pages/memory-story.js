// How a memory came to be as it is: its strength, its history, and why it is kept.

import { h } from '../dom.js';
import { percent, plural, sentence } from '../format.js';
import { meter, timeline } from '../parts/charts.js';
import { facts, memoryLink, panel, when } from '../parts/layout.js';
import { scoreTable } from '../parts/score.js';

/** @import { Change, Child, Memory, Retention, Trace } from '../types.js' */

/** @type {Record<string, string>} */
const CHANGES = {
  helped: 'Feedback said that it helped',
  misled: 'Feedback said that it misled',
  used: 'An input relied on it',
  returned: 'It came back after a quiet spell',
  resolved: 'It was the fix for something that then resolved',
  noted: 'A fix was recorded',
  expired: 'Its evaluation expired with no feedback',
  joined: 'An input with other wording joined it',
  absorbed: 'It took in the near-duplicate',
  merged_into: 'It was merged into',
  superseded_by: 'It was superseded by',
  faded: 'It was cut down to its gist',
  pinned: 'It was pinned',
  unpinned: 'It was unpinned',
  dropped_for_items: 'It was dropped to hold memory.max_items',
  dropped_for_bytes: 'It was dropped to hold memory.max_bytes',
  deleted: 'It was deleted on request',
  approved: 'A person vouched for it',
  archived: 'It was archived',
  edited: 'Its text was edited',
  split: 'An example was split off as',
  restored: 'It became a current fact again',
  relapsed: 'Its fix did not hold',
  withdrawn: 'A verdict on it was taken back',
  partly_deleted: 'Some of its inputs were deleted on request',
  draft_expired: 'It was a draft that no one reviewed in time',
};

/** @type {Record<string, string>} */
const EVALUATIONS = { pending: 'Not known yet', rewarded: 'Yes', penalised: 'No, it misled', expired: 'Nothing was heard in time' };

/** @param {Change} change @returns {Child} */
export function changeInWords(change) {
  const [name, other] = typeof change === 'string' ? [change] : Object.entries(change)[0];
  return [CHANGES[name] ?? name, other && [' ', memoryLink(other)]];
}

/** @param {Memory} memory @param {Trace[]} history @param {string | null} clock The memory's own "now". */
export function strengthPanel({ strength, evaluation, helped, misled, last }, history, clock) {
  const points = [
    ...history.map(({ time, change, strength }) => ({ time, value: strength, label: h('span', '', changeInWords(change)).textContent })),
    { time: clock ?? last, value: strength, label: 'now' },
  ];
  return panel('Strength', `${percent(strength)} now`, h('div', 'pad stack',
    history.length > 0 ? timeline(points) : meter(strength, 'Strength'),
    facts([['Paid off', EVALUATIONS[evaluation]], ['Helped', plural(helped, 'time')], ['Misled', plural(misled, 'time')]]),
  ));
}

/** @param {Retention} retention */
export function retentionPanel({ protection, rank, parts }) {
  return panel('Why it is kept', '', h('div', 'pad stack tight',
    h('p', '', protection ? sentence(`it is shielded from forgetting: ${protection}`) : `About ${percent(rank)} of memories would be forgotten before it.`),
    parts.length > 0 && [h('p', 'muted', 'What makes deja expect to use it again:'), scoreTable(parts)],
  ));
}

/** @param {Memory} memory @param {Trace[]} history */
export function historyPanel({ first }, history) {
  return panel('History', 'the latest changes', h('ol', 'pad steps',
    history.toReversed().map(({ time, change }) => h('li', '', changeInWords(change), h('div', 'meta', when(time)))),
    h('li', '', 'It was first seen', h('div', 'meta', when(first))),
  ));
}
