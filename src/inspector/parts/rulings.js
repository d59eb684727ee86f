// The buttons by which a person decides on a draft, or on a proposal to forget.

import { request } from '../api.js';
import { h } from '../dom.js';
import { clip } from '../format.js';
import { action } from './action.js';
import { ask } from './dialog.js';

/** @import { Held } from '../types.js' */

/** @param {Held} memory */
export function rulingButtons({ id, text, standing, proposal }) {
  /** @param {string} ruling @param {string} done */
  const rule = (ruling, done) => async () => {
    await request('POST', `v1/memories/${id}/review`, { ruling });
    return `${id} is ${done}.`;
  };
  /** @param {string} label @param {() => Promise<string>} submit */
  const final = (label, submit) => h('button', {
    class: 'danger',
    onclick: () => ask({ title: `${label} ${id}?`, content: deletionWarning(text), confirm: label, isFinal: true, submit }),
  }, label);
  return h('div', 'buttons',
    standing === 'draft' && [action('Approve', rule('approve', 'approved'), { class: 'primary' }), final('Reject', rule('reject', 'rejected'))],
    proposal && [action('Keep', rule('keep', 'kept')), final('Forget', rule('forget', 'forgotten'))],
    action('Archive', rule('archive', 'archived'), { title: 'Keep it for the record, and never recall it' }),
  );
}

/** @param {string} text */
export function deletionWarning(text) {
  return [
    h('p', 'muted', clip(text, 200)),
    h('p', '', 'It is deleted, with the episodes, summaries and aliases made from it. This cannot be undone.'),
  ];
}
