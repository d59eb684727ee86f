// Shows which buttons the reader's token cannot use. The daemon is what refuses them.

import { get } from './api.js';

/** @type {string[] | undefined} */
let rights;

/** Asks once. Until the daemon has answered, every button is offered. */
export async function learnRights() {
  rights ??= await get('v1/rights').catch(() => undefined);
}

/** Disables each control whose `data-needs` names a right that is missing. @param {Element} root */
export function markForbidden(root) {
  for (const control of root.querySelectorAll('button')) {
    const { needs } = control.dataset;
    if (!needs || rights?.includes(needs) !== false) continue;
    control.disabled = true;
    control.title = `This needs a token with the right ${needs}`;
  }
}
