// What waits for a person: actions to approve, drafts, and proposals to forget.

import { getActivity, getMemory, listMemories, request } from '../api.js';
import { h } from '../dom.js';
import { number } from '../format.js';
import { action } from '../parts/action.js';
import { badges, origin } from '../parts/card.js';
import { attrFacts, empty, heading, headline, list, memoryLink, meta, pager, panel, row, spread, when } from '../parts/layout.js';
import { rulingButtons } from '../parts/rulings.js';

/** @import { Card, Memory, Page, Waiting } from '../types.js' */
/** @typedef {{ card: Card, whole?: Memory | null, concerned?: Memory | null }} Item */

const PAGE_ROWS = 10;

/** @type {Page<{ approvals: Waiting[], items: Item[], next: string | null }>} */
export const review = {
  title: 'Review',
  params: ['after'],
  pollMs: 10_000,
  head: () => heading('Review', 'What agents want to do, remember or forget, and that needs a person’s word.'),
  async load({ params }) {
    const after = params.get('after');
    const [{ approvals }, { memories, next }] = await Promise.all([
      getActivity(),
      listMemories({ review: 'true', limit: String(PAGE_ROWS), ...(after && { after }) }),
    ]);
    return { approvals, next, items: await Promise.all(memories.map(withDetail)) };
  },
  render: ({ approvals, items, next }, route) => [
    panel('Actions that await approval', approvals.length > 0 && number(approvals.length), list(approvals, approvalRow,
      empty('No action is waiting', 'An action with approval = true in the settings waits here before it runs.'))),
    panel('Drafts and proposals', '', list(items, itemRow,
      empty('Nothing to review', 'What an agent writes stays a draft until it is approved here. So does its wish to forget something.')), pager(route, next)),
  ],
};

/** A draft is approved whole, so its whole text is shown, with what it would change. @param {Card} card @returns {Promise<Item>} */
async function withDetail(card) {
  const whole = card.standing === 'draft' ? await getMemory(card.id) : null;
  return { card, whole, concerned: whole?.concerns ? await getMemory(whole.concerns) : null };
}

/** @param {Waiting} waiting */
function approvalRow({ id, target, args, about, scope, time }) {
  /** @param {boolean} approve */
  const decide = (approve) => async () => {
    await request('POST', `v1/approvals/${id}`, { approve });
    return `${target} is ${approve ? 'approved' : 'rejected'}.`;
  };
  return row(`approval ${id}`,
    spread(
      [h('strong', '', target), h('p', '', about), meta(`#${id}`, scope && `in ${scope}`, when(time))],
      h('div', 'buttons', action('Approve', decide(true), { class: 'primary' }), action('Reject', decide(false), { class: 'danger' })),
    ),
    attrFacts(args),
  );
}

/** @param {Item} item */
function itemRow({ card, whole, concerned }) {
  return row(card.id,
    spread(
      [h('div', 'title', badges(card), headline(card.id, card.text)), meta(card.author && `by ${card.author}`, ...origin(card), when(card.last))],
      rulingButtons(card),
    ),
    whole && whole.text !== card.text && h('pre', { tabindex: 0 }, whole.text),
    concerned && h('div', 'help', h('span', 'label', card.kind === 'fact' ? 'It would replace' : 'It is a note on'),
      h('div', 'prose', memoryLink(concerned.id, concerned.title || concerned.text))),
    card.proposal && h('div', 'help', h('span', 'label', `${card.proposal.by} proposes to forget it`), h('div', 'prose', card.proposal.reason)),
  );
}
