// Keyboard shortcuts.

import { byId, h } from './dom.js';
import { inform } from './parts/dialog.js';
import { pageUrl } from './route.js';
import { switchTheme } from './theme.js';

/** @type {[key: string, meaning: string, act: () => unknown][]} */
const KEYS = [
  ['/', 'Search', goToSearch],
  ['j', 'Next row', () => moveRow(1)],
  ['k', 'Previous row', () => moveRow(-1)],
  ['o', 'Open the row', () => pressInRow('a.headline')],
  ['h', 'It helped', () => pressInRow('[data-shortcut=helped]')],
  ['m', 'It misled', () => pressInRow('[data-shortcut=misled]')],
  ['f', 'This is what fixed it', () => pressInRow('[data-shortcut=fixed]')],
  ['t', 'Light or dark', switchTheme],
  ['?', 'These keys', showKeys],
];

/** Only these repeat while held. A held `h` would close one incident after another. */
const REPEATING = ['j', 'k'];

export function listenForKeys() {
  addEventListener('keydown', (event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.ctrlKey || event.metaKey || event.altKey || target.closest('dialog')) return;
    if (target.matches('input, select, textarea')) {
      if (event.key === 'Escape') byId('main').focus({ preventScroll: true });
      return;
    }
    const act = actionOf(event.key === 'Enter' && target.matches('.row') ? 'o' : event.key);
    if (!act) return;
    event.preventDefault();
    if (!event.repeat || REPEATING.includes(event.key)) act();
  });
}

export function showKeys() {
  const keys = [['1 – 8', 'The pages, in the order of the menu'], ...KEYS, ['Esc', 'Leave a field, or close this']];
  inform('Keys', h('dl', 'facts', keys.map(([key, meaning]) => [h('dt', '', h('kbd', '', key)), h('dd', '', meaning)])));
}

/** @param {string} pressed */
function actionOf(pressed) {
  const link = /^[1-9]$/.test(pressed) && byId('nav').querySelectorAll('a')[Number(pressed) - 1];
  return link ? () => link.click() : KEYS.find(([key]) => key === pressed)?.[2];
}

function goToSearch() {
  const box = document.querySelector('input[name=q]');
  if (box instanceof HTMLInputElement) box.select();
  else location.hash = pageUrl('search');
}

/** @param {number} step */
function moveRow(step) {
  const rows = /** @type {HTMLElement[]} */ ([...document.querySelectorAll('.row')]);
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + step]?.focus();
}

/** @param {string} selector */
function pressInRow(selector) {
  const control = document.activeElement?.closest('.row')?.querySelector(selector);
  if (control instanceof HTMLElement) control.click();
}
