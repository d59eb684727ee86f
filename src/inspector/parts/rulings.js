// The buttons by which a person decides on a draft, a proposal to forget, or an outdated fact.

import { request } from '../api.js';
import { h } from '../dom.js';
import { clip } from '../format.js';
import { ruling } from './action.js';
import { ask } from './dialog.js';

/** @import { Held } from '../types.js' */

/** The daemon refuses it if the memory is no longer as it was shown. @param {Held} memory @param {string} ruling @param {string} done */
function rule({ id, revision }, ruling, done) {
  return async () => {
    await request('POST', `v1/memories/${id}/review`, { ruling, revision });
    return `${id} is ${done}.`;
  };
}

/** For a fact that a later one replaced, or seems to have. @param {Held} memory */
export function successionButtons(memory) {
  const shown = [memory.id, memory.revision];
  return h('div', 'buttons',
    memory.outdated_by && ruling('It is outdated', shown, rule(memory, 'confirm', 'replaced')),
    ruling('It still holds', shown, rule(memory, 'restore', 'current')),
  );
}

/** @param {Held} memory */
export function rulingButtons(memory) {
  const { id, text, standing, proposal } = memory;
  const shown = [id, memory.revision];
  /** @param {string} label @param {() => Promise<string>} submit */
  const final = (label, submit) => h('button', {
    class: 'danger',
    'data-needs': 'review',
    onclick: () => ask({ title: `${label} ${id}?`, content: deletionWarning(text), confirm: label, isFinal: true, submit }),
  }, label);
  return h('div', 'buttons',
    standing === 'draft' && [ruling('Approve', shown, rule(memory, 'approve', 'approved'), { class: 'primary' }), final('Reject', rule(memory, 'reject', 'rejected'))],
    proposal && [ruling('Keep', shown, rule(memory, 'keep', 'kept')), final('Forget', rule(memory, 'forget', 'forgotten'))],
    ruling('Archive', shown, rule(memory, 'archive', 'archived'), { title: 'Keep it for the record, and never recall it' }),
  );
}

/** @param {string} text */
export function deletionWarning(text) {
  return [
    h('p', 'muted', clip(text, 200)),
    h('p', '', 'It is deleted, with the episodes, summaries and aliases made from it. This cannot be undone.'),
  ];
}
