// Shows one page and keeps it fresh, without moving anything from under the reader's hands.

import { Problem } from './api.js';
import { rearm } from './arming.js';
import { byId, fill, h } from './dom.js';
import { messageOf } from './format.js';
import { empty, notice } from './parts/layout.js';
import { learnRights, markForbidden } from './rights.js';
import { pageUrl } from './route.js';

/** @import { Child, Page, Route } from './types.js' */

/** Rows stay where they are for this long after the pointer moves, so that a click hits its aim. */
const POINTER_REST_MS = 1000;
/** Unchanged data is drawn again this often, for the sake of "5 min ago". */
const REDRAW_MS = 60_000;

/** @type {View | undefined} */
let shown;
let pointerMoved = -Infinity;
// A finger does not move before it presses.
for (const name of ['pointermove', 'pointerdown']) addEventListener(name, () => (pointerMoved = performance.now()));

/** @param {Page<any>} page @param {Route} route */
export function show(page, route) {
  shown?.stop();
  shown = new View(page, route);
  return shown.update();
}

/** Loads the page's data again now, as after a change. */
export async function refresh() {
  dispatchEvent(new Event('deja:changed'));
  await shown?.update();
}

class View {
  /** @param {Page<any>} page @param {Route} route */
  constructor(page, route) {
    this.page = page;
    this.route = route;
    this.warning = h('div');
    this.body = h('div', { class: 'body', 'aria-busy': 'true' });
    this.drawn = '';
    this.isFailing = false;
    this.timer = 0;
    /** Counts loads, so that a late answer never replaces a later one. */
    this.turn = 0;
    document.title = `${page.title} · deja`;
    fill(byId('main'), page.head?.(route), this.warning, this.body);
  }

  stop() {
    clearTimeout(this.timer);
    this.turn += 1;
  }

  async update() {
    this.stop();
    const turn = this.turn;
    try {
      checkParams(this.page, this.route);
      const [data] = await Promise.all([this.page.load(this.route), learnRights()]);
      if (turn === this.turn) this.draw(data);
    } catch (error) {
      if (turn === this.turn) this.fail(error);
    }
    if (turn !== this.turn) return;
    this.body.removeAttribute('aria-busy');
    this.showLiveness(false);
    this.schedule();
  }

  schedule() {
    if (!this.page.pollMs) return;
    const isPaused = () => document.hidden || isReaderBusy() || this.route.params.has('paused');
    this.timer = setTimeout(() => {
      if (!isPaused()) return this.update();
      this.showLiveness(true);
      this.schedule();
    }, this.page.pollMs);
  }

  /** Says on the page's switch, if it has one, whether what is shown is being kept fresh. @param {boolean} isHeld */
  showLiveness(isHeld) {
    const label = document.getElementById('liveness');
    const cases = { 'No answer': this.isFailing, Paused: this.route.params.has('paused'), 'Held while you read': isHeld };
    const trouble = Object.entries(cases).find(([, holds]) => holds)?.[0];
    if (label) fill(label, h('span', trouble ? 'dot' : 'dot on'), trouble ?? 'Live');
  }

  /** @param {unknown} data */
  draw(data) {
    fill(this.warning);
    this.isFailing = false;
    const drawn = JSON.stringify([data, Math.floor(Date.now() / REDRAW_MS)]);
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    rearm(this.body, () => redraw(this.body, this.page.render(data, this.route)));
    markForbidden(byId('main'));
  }

  /** @param {unknown} error */
  fail(error) {
    this.isFailing = true;
    if (this.drawn) {
      fill(this.warning, notice('bad', messageOf(error), ' What is shown may be out of date.'));
      return;
    }
    const remedy = error instanceof Problem && error.status === 400
      ? h('a', { class: 'button', href: pageUrl(this.route.name) }, 'Clear the filters')
      : h('button', { onclick: refresh }, 'Try again');
    fill(this.body, h('div', { class: 'panel', role: 'alert' }, empty('This cannot be shown', messageOf(error), remedy)));
  }
}

/** @param {Page<any>} page @param {Route} route */
function checkParams({ params = [] }, route) {
  const unknown = [...route.params.keys()].find((name) => !params.includes(name));
  if (unknown === undefined) return;
  const advice = params.length ? `use ${params.join(', ')}` : 'take it out of the address';
  throw new Problem(`this page has no filter "${unknown}"; ${advice}`, 400);
}

function isReaderBusy() {
  return performance.now() - pointerMoved < POINTER_REST_MS
    || document.querySelector('dialog[open]') !== null
    || getSelection()?.isCollapsed === false;
}

/** Keeps the focus, and what is unfolded, on the elements with the same `data-key`. @param {HTMLElement} body @param {Child} content */
function redraw(body, content) {
  const keyed = () => /** @type {HTMLElement[]} */ ([...body.querySelectorAll('[data-key]')]);
  const holder = keyed().findLast((element) => element.contains(document.activeElement));
  const place = holder ? controlsOf(holder).findIndex((control) => control === document.activeElement) : -1;
  const rows = () => /** @type {HTMLElement[]} */ ([...body.querySelectorAll('.row')]);
  const rowNumber = rows().findIndex((row) => row.contains(document.activeElement));
  const hadFocus = body.contains(document.activeElement);
  const unfolded = new Map(keyed().map((element) => [element.dataset.key, element.hasAttribute('open')]));
  fill(body, content);
  for (const element of keyed()) {
    const { key } = element.dataset;
    if (element instanceof HTMLDetailsElement) element.open = unfolded.get(key) ?? element.open;
    if (key === holder?.dataset.key) (controlsOf(element)[place] ?? element).focus({ preventScroll: true });
  }
  if (!hadFocus || body.contains(document.activeElement)) return;
  // Its row is gone. The next row takes the focus, and not its button, which a second key press would push.
  (rows()[rowNumber] ?? rows()[rowNumber - 1] ?? byId('main')).focus({ preventScroll: true });
}

/** @param {HTMLElement} element */
function controlsOf(element) {
  return /** @type {HTMLElement[]} */ ([...element.querySelectorAll('a, button, summary')]);
}
