// The menu, with a count beside each page that has something waiting.

import { getActivity, getStatus, listOpenIncidents } from './api.js';
import { byId, fill, h, svg } from './dom.js';
import { compact } from './format.js';
import { showKeys } from './keyboard.js';
import { pageUrl } from './route.js';
import { restoreTheme, switchTheme } from './theme.js';

const POLL_MS = 10_000;
/** Each page's name, label and icon. */
const ENTRIES = [
  ['incidents', 'Incidents', 'M12 3l10 18H2zM12 10v5M12 18v.01'],
  ['feed', 'Feed', 'M2 12h4l3-8 6 16 3-8h4'],
  ['search', 'Search', 'M4 11a7 7 0 1 0 14 0a7 7 0 1 0-14 0M16 16l5 5'],
  ['mind', 'Mind', 'M6 6h12v12H6zM10 10h4v4h-4zM9 2v4M15 2v4M9 18v4M15 18v4M2 9h4M2 15h4M18 9h4M18 15h4'],
  ['review', 'Review', 'M4 4h16v16H4zM8 12l3 3 5-6'],
  ['lexicon', 'Lexicon', 'M4 8h15l-4-4M20 16H5l4 4'],
  ['dead-letters', 'Dead letters', 'M3 5h18v14H3zM3 6l9 7 9-7'],
  ['health', 'Health', 'M12 20l-7.5-7.5a4.6 4.6 0 0 1 7.5-5.5a4.6 4.6 0 0 1 7.5 5.5z'],
];

export function drawSidebar() {
  restoreTheme();
  fill(byId('nav'), ENTRIES.map(([name, label, icon]) => h('a', { id: `to-${name}`, href: pageUrl(name) },
    svg('svg', { class: 'icon', viewBox: '0 0 24 24', 'aria-hidden': 'true' }, svg('path', { d: icon })),
    label,
    h('span', { id: `waiting-${name}`, class: 'waiting' }),
  )));
  fill(byId('tools'),
    h('button', { class: 'quiet', onclick: switchTheme }, 'Theme'),
    h('button', { class: 'quiet keys', onclick: showKeys }, 'Keys ', h('kbd', '', '?')),
  );
}

export function watchCounts() {
  addEventListener('deja:changed', updateCounts);
  setInterval(() => document.hidden || updateCounts(), POLL_MS);
  updateCounts();
}

/** @param {string} current */
export function markCurrent(current) {
  for (const [name] of ENTRIES) byId(`to-${name}`).ariaCurrent = name === current ? 'page' : null;
}

async function updateCounts() {
  /** @param {string} name @param {number} count */
  const mark = (name, count) => fill(byId(`waiting-${name}`), count > 0 && compact(count));
  try {
    const [status, activity, open] = await Promise.all([getStatus(), getActivity(), listOpenIncidents({})]);
    mark('incidents', open.length);
    mark('review', status.to_review + activity.approvals.length);
    mark('dead-letters', activity.dead_letters.length + activity.failing.length);
    mark('health', status.problems.length);
  } catch {
    fill(byId('waiting-health'), '!');
  }
}
