// Buttons that change something, and the messages that say how it went.

import { byId, h } from '../dom.js';
import { messageOf } from '../format.js';
import { refresh } from '../view.js';

/** @import { Props } from '../dom.js' */

const TOAST_MS = { good: 4000, bad: 10_000 };
const MAX_TOASTS = 3;

/** @param {string} label @param {() => Promise<string>} change Says what was done. @param {Props} [props] */
export function action(label, change, props = {}) {
  const button = h('button', props, label);
  // Unlike `disabled`, this keeps the focus on the button.
  button.addEventListener('click', async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = 'true';
    await perform(change);
    button.ariaDisabled = null;
  });
  return button;
}

/** @param {() => Promise<string>} change */
export function perform(change) {
  return change().then(report, (error) => toast('bad', messageOf(error)));
}

/** Says what was done, and shows its effect. @param {string} done */
export function report(done) {
  toast('good', done);
  return refresh();
}

/** @param {'good' | 'bad'} tone @param {string} text */
function toast(tone, text) {
  const [toasts, message] = [byId('toasts'), h('div', `notice ${tone}`, text)];
  toasts.append(message);
  if (toasts.childElementCount > MAX_TOASTS) toasts.firstElementChild?.remove();
  setTimeout(() => message.remove(), TOAST_MS[tone]);
}
