// The pieces that every page is made of.

import { h } from '../dom.js';
import { dateTime, number, plain, relative } from '../format.js';
import { changedUrl, memoryUrl } from '../route.js';

/** @import { Attrs, Child, Route } from '../types.js' */

/** The most rows that one list draws. */
const MAX_ROWS = 100;

/** @param {string} title @param {Child} lead @param {Child[]} tools */
export function heading(title, lead, ...tools) {
  return h('header', 'heading', h('div', '', h('h1', '', title), h('div', 'muted', lead)), h('div', 'buttons', tools));
}

/** @param {string} title @param {Child} aside @param {Child[]} content */
export function panel(title, aside, ...content) {
  return h('section', { class: 'panel', 'aria-label': title, 'data-key': title },
    h('header', '', h('h2', '', title), h('span', 'muted', aside)), content);
}

/** A wide and a narrow column, or one on a small screen. @param {Child} wide @param {Child} narrow */
export function columns(wide, narrow) {
  return h('div', 'columns', h('div', 'stack', wide), h('div', 'stack', narrow));
}

/** @param {string} title @param {Child} advice @param {Child[]} more */
export function empty(title, advice, ...more) {
  return h('div', 'empty', h('h3', '', title), h('p', 'muted', advice), more);
}

/** @param {'good' | 'warn' | 'bad'} tone @param {Child[]} content */
export function notice(tone, ...content) {
  return h('div', { class: `notice ${tone}`, role: tone === 'bad' ? 'alert' : null }, content);
}

/** @template Item @param {Item[]} items @param {(item: Item) => Child} draw @param {Child} [otherwise] */
export function list(items, draw, otherwise) {
  if (items.length === 0) return otherwise;
  const rest = items.length - MAX_ROWS;
  return h('ul', 'rows', items.slice(0, MAX_ROWS).map(draw), rest > 0 && h('li', 'pad muted', `And ${number(rest)} more.`));
}

/** A row that the keyboard can reach, and that keeps the focus when it is drawn again. @param {string} key @param {Child[]} content */
export function row(key, ...content) {
  return h('li', { class: 'row', tabindex: -1, 'data-key': key }, content);
}

/** @param {Route} route @param {string | null} next */
export function pager(route, next) {
  const isFirst = !route.params.has('after');
  if (isFirst && !next) return null;
  return h('footer', 'buttons end',
    !isFirst && h('a', { class: 'button', href: changedUrl(route, { after: '' }) }, 'Back to the newest'),
    next && h('a', { class: 'button', href: changedUrl(route, { after: next }) }, 'Older'),
  );
}

/** Pauses and resumes a page. The view writes its label. @param {Route} route */
export function liveSwitch(route) {
  const isPaused = route.params.has('paused');
  return h('a', { id: 'liveness', class: 'button', href: changedUrl(route, { paused: isPaused ? '' : 'true' }), title: isPaused ? 'Resume' : 'Pause' });
}

/** @param {Child} main @param {Child[]} ends */
export function spread(main, ...ends) {
  return h('div', 'spread', h('div', 'grow', main), ends);
}

/** Small print, in parts. @param {Child[]} parts */
export function meta(...parts) {
  return h('div', 'meta', parts.filter(Boolean).map((part) => h('span', '', part)));
}

/** Names with their values; those without one are left out. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0).slice(0, MAX_ROWS);
  return h('dl', 'facts', given.map(([name, value]) => [h('dt', '', name), h('dd', '', value)]));
}

/** @param {Attrs} attrs */
export function attrFacts(attrs) {
  const pairs = Object.entries(attrs);
  return pairs.length > 0 && facts(pairs.map(([name, value]) => [name, h('code', '', plain(value))]));
}

/** @param {string} label @param {Child} value @param {Child[]} more */
export function figure(label, value, ...more) {
  return h('div', 'panel figure', h('div', 'muted', label), h('strong', '', value), more);
}

/** @param {string} text @param {string} [tone] */
export function badge(text, tone = '') {
  return h('span', `badge ${tone}`, text);
}

/** @param {string} time */
export function when(time) {
  return h('time', { datetime: time, title: `${dateTime(time)} here; ${time}` }, relative(time));
}

/** @param {string} id @param {string} [text] */
export function memoryLink(id, text = id) {
  return h('a', { href: memoryUrl(id) }, text);
}

/** @param {string} id @param {string} text */
export function headline(id, text) {
  return h('a', { class: 'headline', href: memoryUrl(id) }, text);
}
