// Modal dialogs.

import { fill, h, valuesOf } from '../dom.js';
import { messageOf } from '../format.js';
import { notice } from './layout.js';
import { report, toast } from './action.js';

/** @import { Child } from '../types.js' */

/** What was typed in the last dialog that Esc or Back closed, for when it is opened again. */
let unsent = { topic: '', values: /** @type {Record<string, string>} */ ({}) };

/**
 * Asks before a change. If the daemon refuses it, the dialog stays, with what was typed.
 *
 * @param {object} question
 * @param {string} question.title
 * @param {string} [question.about] Tells it from others with the same title.
 * @param {Child} question.content
 * @param {string} question.confirm The label of its button.
 * @param {boolean} [question.isFinal] Whether the change cannot be undone.
 * @param {(values: Record<string, string>) => Promise<string>} question.submit Says what was done.
 */
export function ask({ title, about = '', content, confirm, isFinal, submit }) {
  const problem = h('div');
  const button = h('button', isFinal ? 'primary danger' : 'primary', confirm);
  const cancel = h('button', { type: 'button', onclick: () => dialog.close('cancelled') }, 'Cancel');
  const form = h('form', 'stack', content, problem, h('div', 'buttons end', cancel, button));
  const dialog = open(title, form);
  const topic = JSON.stringify([title, about]);
  if (unsent.topic === topic) {
    for (const field of /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll('input:not([type]), textarea')])) field.value = unsent.values[field.name];
    unsent.topic = '';
  }
  dialog.addEventListener('close', () => {
    if (!dialog.returnValue) unsent = { topic, values: valuesOf(form) };
  });
  // The second click of a double click on what opened the dialog must not confirm it.
  button.addEventListener('click', (event) => event.detail > 1 && event.preventDefault());
  form.addEventListener('keydown', (event) => {
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) button.click();
  });
  form.addEventListener('submit', async (event) => {
    event.preventDefault();
    button.disabled = true;
    try {
      const done = await submit(valuesOf(form));
      if (unsent.topic === topic) unsent.topic = '';
      dialog.close('sent');
      await report(done);
    } catch (error) {
      if (dialog.open) fill(problem, notice('bad', messageOf(error)));
      else toast('bad', messageOf(error));
      button.disabled = false;
    }
  });
}

/** @param {string} title @param {Child} content */
export function inform(title, content) {
  open(title, h('form', { class: 'stack', method: 'dialog' }, content, h('div', 'buttons end', h('button', '', 'Close'))));
}

/** @param {string} title @param {Child} content */
function open(title, content) {
  const dialog = h('dialog', { 'aria-label': title }, h('h2', '', title), content);
  dialog.addEventListener('close', () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
