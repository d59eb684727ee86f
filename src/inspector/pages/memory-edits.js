// The changes that a person can make to a memory.

import { request } from '../api.js';
import { h } from '../dom.js';
import { action } from '../parts/action.js';
import { isMuted } from '../parts/card.js';
import { ask } from '../parts/dialog.js';
import { field } from '../parts/filters.js';
import { deletionWarning } from '../parts/rulings.js';

/** @import { Fix, Memory } from '../types.js' */

/** Hours, and their names. */
const MUTES = [[1, '1 hour'], [8, '8 hours'], [24, '1 day'], [168, '1 week']];

/** @param {Memory} memory */
export function editButtons(memory) {
  const { id, pinned, kind } = memory;
  return [
    pinned
      ? action('Unpin', () => change('DELETE', id, '/pin', 'is unpinned'), { 'data-key': 'pin' })
      : action('Pin', () => change('PUT', id, '/pin', 'is pinned, and will not be forgotten'), { 'data-key': 'pin' }),
    kind === 'event' && (isMuted(memory)
      ? action('Unmute', () => change('DELETE', id, '/mute', 'is no longer muted'), { 'data-key': 'mute' })
      : h('button', { onclick: () => mute(memory), 'data-key': 'mute', 'data-needs': 'review' }, 'Mute')),
    h('button', { onclick: () => edit(memory), 'data-key': 'edit', 'data-needs': 'review' }, 'Edit'),
    !memory.proposal && h('button', { class: 'danger', 'data-needs': 'admin', onclick: () => forget(memory) }, 'Forget'),
  ];
}

/** @param {string} id @param {string} example */
export function splitButton(id, example) {
  const onclick = () => ask({
    title: 'Split this example off?',
    content: [h('pre', '', example), h('p', '', `It becomes a memory of its own, apart from ${id}.`)],
    confirm: 'Split off',
    submit: () => change('POST', id, '/split', 'is split; its history links to the new memory', { example }),
  });
  return h('button', { class: 'small', 'data-needs': 'review', onclick }, 'Split off');
}

/** @param {string} id @param {Fix} note */
export function noteButtons(id, note) {
  const path = `/fixes/${note.id}`;
  const reword = () => ask({
    title: 'Edit the note',
    about: id + path,
    content: field('The fix', h('textarea', { name: 'text', rows: 4, required: true }, note.text)),
    confirm: 'Save',
    submit: (wording) => change('PUT', id, path, 'has its new note', wording),
  });
  const remove = () => ask({
    title: 'Remove the note?',
    content: h('p', 'muted', note.text),
    confirm: 'Remove',
    isFinal: true,
    submit: () => change('DELETE', id, path, 'no longer has that note'),
  });
  const link = { class: 'link', 'data-needs': 'review' };
  return [h('button', { ...link, onclick: reword }, 'Edit note'), h('button', { ...link, onclick: remove }, 'Remove note')];
}

/** @param {Memory} memory */
function edit({ id, title, text, standing }) {
  // The daemon takes a person's edit as their word for the text.
  const isDraft = standing === 'draft';
  ask({
    title: `Edit ${id}`,
    content: [field('Title', h('input', { name: 'title', value: title })), field('Text', h('textarea', { name: 'text', rows: 8, required: true }, text))],
    confirm: isDraft ? 'Save and approve' : 'Save',
    submit: (wording) => change('PUT', id, '', isDraft ? 'is saved and approved' : 'is saved', wording),
  });
}

/** @param {Memory} memory */
function mute({ id }) {
  ask({
    title: `Mute ${id}`,
    content: field('Count its repeats, but tell no one, for', h('select', { name: 'hours' }, MUTES.map(([value, name]) => h('option', { value }, name)))),
    confirm: 'Mute',
    submit: ({ hours }) => change('PUT', id, '/mute', 'is muted', { until: new Date(Date.now() + Number(hours) * 3_600_000) }),
  });
}

/** @param {Memory} memory */
function forget({ id, title, text }) {
  ask({
    title: `Forget ${id}?`,
    content: deletionWarning(title || text),
    confirm: 'Forget',
    isFinal: true,
    submit: () => change('DELETE', id, '', 'is forgotten'),
  });
}

/** @param {string} method @param {string} id @param {string} path @param {string} done @param {object} [body] */
async function change(method, id, path, done, body) {
  await request(method, `v1/memories/${id}${path}`, body);
  return `${id} ${done}.`;
}
