// Buttons that change something, and the messages that say how it went.

import { byId, h } from '../dom.js';
import { messageOf } from '../format.js';
import { refresh } from '../view.js';

/** @import { Props } from '../dom.js' */

const TOAST_MS = { good: 4000, bad: 10_000 };
const MAX_TOASTS = 3;

/** @param {string} label @param {() => Promise<string>} change Says what was done. @param {Props} [props] */
export function action(label, change, props = {}) {
  const button = h('button', { 'data-needs': 'review', ...props }, label);
  // Unlike `disabled`, this keeps the focus on the button.
  button.addEventListener('click', async ({ detail: clicks }) => {
    if (button.ariaDisabled || clicks > 1) return;
    button.ariaDisabled = 'true';
    await perform(change);
    button.ariaDisabled = null;
  });
  return button;
}

/**
 * A button whose row leaves the list once it is pressed. The next row then slides under the pointer,
 * so one that has only just come to its place takes no press.
 *
 * @param {string} label
 * @param {unknown[]} decides What it rules on, in the state that is shown.
 * @param {() => Promise<string>} change
 * @param {Props} [props]
 */
export function ruling(label, decides, change, props = {}) {
  return action(label, change, { ...props, 'data-decides': JSON.stringify(decides) });
}

/** @param {() => Promise<string>} change */
export function perform(change) {
  return change().then(report, (error) => {
    toast('bad', messageOf(error));
    return refresh();
  });
}

/** Says what was done, and shows its effect. @param {string} done */
export function report(done) {
  toast('good', done);
  return refresh();
}

/** @param {'good' | 'bad'} tone @param {string} text */
export function toast(tone, text) {
  const [toasts, message] = [byId('toasts'), h('div', `notice ${tone}`, text)];
  toasts.append(message);
  if (toasts.childElementCount > MAX_TOASTS) toasts.firstElementChild?.remove();
  setTimeout(() => message.remove(), TOAST_MS[tone]);
}
