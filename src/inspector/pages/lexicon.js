// The lexicon: pairs of words that recall treats as alike.

import { get, request } from '../api.js';
import { h, valuesOf } from '../dom.js';
import { percent, plural } from '../format.js';
import { action, perform, ruling } from '../parts/action.js';
import { meter } from '../parts/charts.js';
import { field, urlForm } from '../parts/filters.js';
import { badge, empty, heading, list, meta, panel, row, spread } from '../parts/layout.js';

/** @import { Alias, Page } from '../types.js' */

/** @type {Page<Alias[]>} */
export const lexicon = {
  title: 'Lexicon',
  params: ['word'],
  pollMs: 5000,
  head: (route) => [
    heading('Lexicon', 'Words that count as alike in a search, such as pg and postgres.', urlForm(route, h('div', 'buttons',
      h('input', { name: 'word', value: route.params.get('word'), placeholder: 'Find a word', 'aria-label': 'Find a word' }),
      h('button', '', 'Find'),
    ))),
    newPairForm(),
  ],
  load: () => get('v1/lexicon'),
  render(aliases, { params }) {
    const wanted = params.get('word')?.toLowerCase() ?? '';
    const found = aliases.filter(({ words }) => words.some((word) => word.toLowerCase().includes(wanted)));
    return panel('Pairs', plural(found.length, 'pair'), list(found, aliasRow, wanted
      ? empty('No pair has that word', 'Add one above, or try a part of the word.')
      : empty('No pairs yet', 'deja learns them from definitions such as “postgres (pg)”, and from feedback. You can add one above.')));
  },
};

function newPairForm() {
  const form = h('form', 'panel pad fields',
    field('Word', h('input', { name: 'one', required: true, placeholder: 'pg' })),
    field('Means the same as', h('input', { name: 'other', required: true, placeholder: 'postgres' })),
    field('In the scope', h('input', { name: 'scope', placeholder: 'the default one' })),
    h('div', 'buttons', h('button', { class: 'primary', 'data-needs': 'review' }, 'Add the pair')),
  );
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    const { one, other, scope } = valuesOf(form);
    perform(async () => {
      const done = await weigh([one, other], scope, 1);
      form.reset();
      return done;
    });
  });
  return form;
}

/** @param {Alias} alias */
function aliasRow({ words, scope, weight, manual }) {
  const isBarred = weight === 0;
  return row(JSON.stringify([scope, words]), spread(
    [h('strong', '', words[0], h('span', 'muted', ' ⇄ '), words[1]), meta(manual ? 'entered by a person' : 'learned', scope && `in ${scope}`)],
    isBarred ? badge('barred', 'warn') : h('div', 'tally', h('span', 'muted', percent(weight)), meter(weight, 'Weight')),
    action(isBarred ? 'Allow' : 'Bar', () => weigh(words, scope, isBarred ? 1 : 0), { class: 'small' }),
    ruling('Remove', [scope, words], async () => {
      await request('DELETE', `v1/lexicon?${new URLSearchParams({ word: words[0], other: words[1], scope })}`);
      return `The pair of ${words.join(' and ')} is removed.`;
    }, { class: 'small danger' }),
  ));
}

/** @param {string[]} words @param {string} scope @param {number} weight */
async function weigh(words, scope, weight) {
  await request('PUT', 'v1/lexicon', { words, scope, weight });
  return `${words.join(' and ')} ${weight ? 'now' : 'no longer'} count as alike.`;
}
