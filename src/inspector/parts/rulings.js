// The buttons by which a person decides on a draft, a proposal to forget, or an outdated fact.

import { request } from '../api.js';
import { h } from '../dom.js';
import { clip } from '../format.js';
import { action } from './action.js';
import { ask } from './dialog.js';

/** @import { Held } from '../types.js' */

/** @param {string} id @param {string} ruling @param {string} done */
function rule(id, ruling, done) {
  return async () => {
    await request('POST', `v1/memories/${id}/review`, { ruling });
    return `${id} is ${done}.`;
  };
}

/** For a fact that a later one replaced, or seems to have. @param {Held} memory */
export function successionButtons({ id, outdated_by }) {
  return h('div', 'buttons',
    outdated_by && action('It is outdated', rule(id, 'confirm', 'replaced')),
    action('It still holds', rule(id, 'restore', 'current')),
  );
}

/** @param {Held} memory */
export function rulingButtons({ id, text, standing, proposal }) {
  /** @param {string} label @param {() => Promise<string>} submit */
  const final = (label, submit) => h('button', {
    class: 'danger',
    onclick: () => ask({ title: `${label} ${id}?`, content: deletionWarning(text), confirm: label, isFinal: true, submit }),
  }, label);
  return h('div', 'buttons',
    standing === 'draft' && [action('Approve', rule(id, 'approve', 'approved'), { class: 'primary' }), final('Reject', rule(id, 'reject', 'rejected'))],
    proposal && [action('Keep', rule(id, 'keep', 'kept')), final('Forget', rule(id, 'forget', 'forgotten'))],
    action('Archive', rule(id, 'archive', 'archived'), { title: 'Keep it for the record, and never recall it' }),
  );
}

/** @param {string} text */
export function deletionWarning(text) {
  return [
    h('p', 'muted', clip(text, 200)),
    h('p', '', 'It is deleted, with the episodes, summaries and aliases made from it. This cannot be undone.'),
  ];
}
