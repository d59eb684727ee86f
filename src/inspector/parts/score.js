// A score, term by term.

import { h } from '../dom.js';
import { signed } from '../format.js';
import { balance } from './charts.js';

/** @import { ScorePart } from '../types.js' */

/** What each signal of recall measures. @type {Record<string, string>} */
export const RECALL_SIGNALS = {
  meaning: 'How close the two are in meaning',
  topic: 'The same again, for a memory with a title',
  words: 'The words that they share, rare ones most',
  title: 'How much of its title is matched',
  commonness: 'How close it is to everything',
  distance: 'Memories made since it was last active',
  age: 'Time since it was last seen',
  attributes: 'The attributes that they share',
  subject: 'They have the same subject',
  length: 'Its length',
  record: 'How often it helped and misled',
  context: 'How close it is to what is in working memory',
  neighbours: 'How well the turns around it match',
  answers: 'It follows a matching question',
  speaker: 'Its speaker is named',
  substance: 'How much the turn says',
  derived: 'deja wrote it from other memories',
  link: 'It helped or misled with a good match',
};

/** The weightiest term first. @param {ScorePart[]} parts @param {Record<string, string>} [meanings] */
export function scoreTable(parts, meanings = {}) {
  const terms = parts.map((part) => ({ ...part, effect: part.value * part.weight }))
    .sort((a, b) => Math.abs(b.effect) - Math.abs(a.effect));
  const most = Math.abs(terms[0]?.effect) || 1;
  return h('table', 'score',
    h('thead', '', h('tr', '', h('th', '', 'Signal'), h('th', 'detail', 'Value × weight'), h('th', { colspan: 2 }, 'Effect'))),
    h('tbody', '', terms.map(({ signal, value, weight, effect }) => h('tr', '',
      h('td', '', signal.replaceAll('_', ' '), ' ', h('small', 'muted', meanings[signal])),
      h('td', 'detail muted', `${value.toFixed(2)} × ${weight.toFixed(2)}`),
      h('td', '', balance(effect / most)),
      h('td', '', signed(effect)),
    ))),
  );
}
