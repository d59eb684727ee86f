// Telling deja what helped, what misled, and what fixed something.

import { Problem, getMemory, getWhy, request } from '../api.js';
import { h } from '../dom.js';
import { clip } from '../format.js';
import { action } from './action.js';
import { ask } from './dialog.js';
import { field } from './filters.js';

/** @import { Receipt } from '../types.js' */
/**
 * What needed help: a memory with its latest input, or a query.
 * @typedef {{ id: string, scope: string, event?: string | null }} Occasion
 */

/** What was said in this tab, so that its button stays pressed. @type {Map<string, string>} */
const said = new Map();
const MAX_SAID = 1000;

/** @param {Occasion} occasion @param {string} memory The memory that is judged. */
export function verdictButtons(occasion, memory) {
  const key = JSON.stringify([occasion.id, occasion.event, memory]);
  const buttons = [['helped', 'Helped'], ['misled', 'Misled']].map(([verdict, label]) => action(label, async () => {
    // A second press takes the verdict back.
    const isUndo = said.get(key) === verdict;
    const receipt = await send({ about: await referenceTo(occasion), scope: occasion.scope, [isUndo ? 'withdrawn' : verdict]: [memory] });
    if (said.size >= MAX_SAID) said.clear();
    said.set(key, isUndo ? '' : verdict);
    markPressed();
    if (isUndo) return `Took back that ${memory} ${verdict}.`;
    return receipt.credited + receipt.forgotten > 0 ? `Recorded that ${memory} ${verdict}.` : 'That was already recorded.';
  }, { class: `small ${verdict}`, 'data-shortcut': verdict, 'data-needs': 'ingest' }));
  const markPressed = () => buttons.forEach((button) => (button.ariaPressed = String(said.get(key) === button.dataset.shortcut)));
  markPressed();
  return h('div', 'buttons', buttons);
}

/** @param {{ id: string, scope: string, text: string }} memory @param {string} look The button's classes. */
export function fixButton({ id, scope, text }, look) {
  const onclick = () => ask({
    title: 'What fixed it?',
    about: id,
    content: [
      h('p', 'muted', clip(text, 200)),
      field('The fix, for whoever sees this next', h('textarea', { name: 'note', rows: 4, required: true })),
    ],
    confirm: 'Save the fix',
    submit: async ({ note }) => {
      if (!note) throw new Problem('write what fixed it, or cancel');
      const memory = await getMemory(id);
      if (!memory) throw new Problem(`${id} has been forgotten, so there is nothing to keep the fix on`);
      const receipt = await send({ about: id, scope, note });
      if (receipt.note !== memory.id) return `The fix is kept apart, as ${receipt.note}.`;
      return memory.fixes.some((fix) => fix.text === note) ? 'That fix was already recorded.' : 'The fix is saved.';
    },
  });
  return h('button', { class: look, 'data-shortcut': 'fixed', 'data-needs': 'ingest', onclick }, 'This is what fixed it…');
}

/**
 * Feedback counts once for each input, so it names the latest. But another source may have used
 * the same id since, and then only the memory's own id is safe.
 * @param {Occasion} occasion
 */
async function referenceTo({ id, event }) {
  return event && (await getWhy(event))?.id === id ? event : id;
}

/** @param {object} feedback @returns {Promise<Receipt>} */
function send(feedback) {
  return request('POST', 'v1/feedback', feedback);
}
