// What waits for a person: actions to approve, drafts, and proposals to forget.

import { getActivity, getMemory, listMemories, request } from '../api.js';
import { h } from '../dom.js';
import { number, visible } from '../format.js';
import { ruling } from '../parts/action.js';
import { badges, origin } from '../parts/card.js';
import { badge, empty, facts, heading, headline, list, memoryLink, meta, pager, panel, row, spread, when } from '../parts/layout.js';
import { rulingButtons } from '../parts/rulings.js';

/** @import { Card, Memory, Page, Waiting } from '../types.js' */
/** @typedef {{ card: Card, whole?: Memory | null, concerned?: Memory | null }} Item */

const PAGE_ROWS = 10;
/** A longer headline may be cut off on a phone. */
const SHORT_DRAFT = 60;
/** @type {Record<string, string>} */
const STATE_TONES = { running: 'info', succeeded: 'good', failed: 'bad' };

/** @type {Page<{ approvals: Waiting[], decided: Waiting[], items: Item[], next: string | null }>} */
export const review = {
  title: 'Review',
  params: ['after'],
  pollMs: 3000,
  head: () => heading('Review', 'What agents want to do, remember or forget, and that needs a person’s word.'),
  async load({ params }) {
    const after = params.get('after');
    const [{ approvals, decided }, { memories, next }] = await Promise.all([
      getActivity(),
      listMemories({ review: 'true', limit: String(PAGE_ROWS), ...(after && { after }) }),
    ]);
    return { approvals, decided, next, items: await Promise.all(memories.map(withDetail)) };
  },
  render: ({ approvals, decided, items, next }, route) => [
    panel('Actions that await approval', approvals.length > 0 && number(approvals.length), list(approvals, approvalRow,
      empty('No action is waiting', 'An action with approval = true in the settings waits here before it runs.'))),
    panel('Drafts and proposals', '', list(items, itemRow,
      route.params.has('after')
        ? empty('Nothing is left on this page', 'Newer drafts and proposals may still wait.')
        : empty('Nothing to review', 'What an agent writes stays a draft until it is approved here. So does its wish to forget something.')), pager(route, next)),
    decided.length > 0 && panel('Decided lately', '', list(decided.toReversed(), decidedRow)),
  ],
};

/** A draft is approved whole, so its whole text is shown, with what it would change. @param {Card} card @returns {Promise<Item>} */
async function withDetail(card) {
  const whole = card.standing === 'draft' ? await getMemory(card.id) : null;
  return { card, whole, concerned: whole?.concerns ? await getMemory(whole.concerns) : null };
}

/** @param {Waiting} waiting */
function approvalRow({ id, target, call, description, about, subject, scope, asked_by, goal, time, expires, revision }) {
  /** @param {boolean} approve */
  const decide = (approve) => async () => {
    await request('POST', `v1/approvals/${id}`, { approve, revision });
    return `${target}${subject && ` on ${subject}`} is ${approve ? 'approved' : 'rejected'}.`;
  };
  return row(`approval ${id}`,
    h('div', '', h('strong', '', target, subject && ` on ${subject}`), meta(`#${id}`, scope && `in ${scope}`, ['asked ', when(time)], expires && ['expires ', when(expires)])),
    h('pre', 'whole', visible(call)),
    facts([['What it does', description], ['Asked by', asked_by], ['For the goal', goal], ['Because of', about]]),
    h('div', 'buttons',
      ruling('Approve', [id, revision], decide(true), { class: 'primary' }),
      ruling('Reject', [id, revision], decide(false), { class: 'danger' })),
  );
}

/** @param {Waiting} decided */
function decidedRow({ id, target, call, subject, time, state, problem }) {
  return row(`decided ${id}`,
    h('div', 'title', state && badge(state, STATE_TONES[state]), h('strong', '', target, subject && ` on ${subject}`), meta(`#${id}`, ['asked ', when(time)])),
    h('code', '', call),
    problem && h('pre', state === 'failed' ? 'bad' : '', problem),
  );
}

/** @param {Item} item */
function itemRow({ card, whole, concerned }) {
  return row(card.id,
    spread(
      [h('div', 'title', badges(card), headline(card.id, card.text)), meta(card.author && `by ${card.author}`, ...origin(card), when(card.last))],
      rulingButtons(card),
    ),
    whole && (whole.text !== card.text || whole.text.length > SHORT_DRAFT) && h('pre', 'whole', whole.text),
    concerned && h('div', 'help', h('span', 'label', card.kind === 'fact' ? 'It would replace' : 'It is a note on'),
      h('div', 'prose', memoryLink(concerned.id, concerned.title || concerned.text))),
    card.proposal && h('div', 'help', h('span', 'label', `${card.proposal.by} proposes to forget it`), h('div', 'prose', card.proposal.reason)),
  );
}
