// The filter form, whose fields are the URL's parameters.

import { Problem, listScopes } from '../api.js';
import { fill, h, valuesOf } from '../dom.js';
import { pageUrl } from '../route.js';

/** @import { Child, Route } from '../types.js' */

/** Each filter's label, and its placeholder or its choices. @type {Record<string, [string, string | string[]]>} */
const FIELDS = {
  source: ['Source', 'any'],
  subject: ['Subject', 'any'],
  scope: ['Scope', 'all'],
  attr: ['Attribute', 'key=value'],
  since: ['Since', '2h, or 2026-03-01'],
  until: ['Until', '7d, or 2026-03-01'],
  as_of: ['As known at', 'now'],
  kind: ['Kind', ['event', 'fact', 'fix', 'episode', 'summary']],
  severity: ['At least', ['warning', 'error', 'critical']],
  order: ['Sort by', ['latest', 'severity']],
  pinned: ['Pinned', ['true']],
};
const TIMES = ['since', 'until', 'as_of'];
const PERIOD = /^(\d{1,4}) ?([smhdw])$/;
/** @type {Record<string, number>} */
const UNIT_MS = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

/** @param {Route} route @param {string[]} names @param {Child} [lead] What stands above the filters. */
export function filterForm(route, names, lead) {
  const used = names.filter((name) => route.params.get(name)).length;
  const cleared = pageUrl(route.name, { q: route.params.get('q') ?? '' });
  return urlForm(route, lead, h('details', { class: 'filters', open: used > 0 },
    h('summary', '', used ? `Filters (${used})` : 'Filters'),
    h('div', 'fields',
      names.map((name) => filterField(name, route.params.get(name) ?? '')),
      h('div', 'buttons', h('button', '', 'Apply'), used > 0 && h('a', { class: 'button quiet', href: cleared }, 'Clear')),
    ),
  ));
}

/** A form that puts its fields in the URL. @param {Route} route @param {Child[]} content */
export function urlForm(route, ...content) {
  const form = h('form', 'stack tight', content);
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    const url = pageUrl(route.name, valuesOf(form));
    if (url === location.hash) dispatchEvent(new HashChangeEvent('hashchange'));
    else location.hash = url;
  });
  return form;
}

/** @param {string} label @param {Child} control */
export function field(label, control) {
  return h('label', 'field', h('span', '', label), control);
}

/** The filters that are set, as the daemon takes them. @param {Route} route @param {string[]} names */
export function readFilters({ params }, names) {
  const given = [...params].filter(([name, value]) => value && names.includes(name));
  const filters = Object.fromEntries(given.map(([name, value]) => [name, readFilter(name, value)]));
  if (filters.since > filters.until) throw new Problem('Since is later than Until; swap them', 400);
  return filters;
}

/** Whether it says how long ago, as `2h` does. @param {string} value */
export function isPeriod(value) {
  return PERIOD.test(value);
}

/** `Date` alone reads 31 February as a day in March. @param {string} value */
function startsWithDate(value) {
  const [date] = /^\d{4}-\d\d-\d\d/.exec(value) ?? [];
  return date !== undefined && new Date(date).toJSON()?.startsWith(date);
}

/** @param {string} name @param {string} value */
function readFilter(name, value) {
  const [label, choices] = FIELDS[name];
  /** @param {string} advice */
  const wrong = (advice) => new Problem(`${label} cannot be "${value}"; ${advice}`, 400);
  if (Array.isArray(choices) && !choices.includes(value)) throw wrong(`choose ${choices.join(', ')} or nothing`);
  if (name === 'attr' && !value.includes('=')) throw wrong('write key=value, such as severity=critical');
  if (!TIMES.includes(name)) return value;
  const [, count, unit] = PERIOD.exec(value) ?? [];
  if (unit) return new Date(Date.now() - Number(count) * UNIT_MS[unit]).toISOString();
  // A date alone would be read as UTC, and times are shown in the browser's zone.
  const timeOfDay = /^\d{4}-\d\d-\d\d$/.test(value) ? (name === 'since' ? 'T00:00' : 'T23:59:59.999') : '';
  const time = startsWithDate(value) ? Date.parse(value.replace(' ', 'T') + timeOfDay) : NaN;
  if (Number.isNaN(time)) throw wrong('write how long ago, as 15m, 2h or 7d, or a time, as 2026-03-01 14:00');
  return new Date(time).toISOString();
}

/** @param {string} name @param {string} value */
function filterField(name, value) {
  const [label, hint] = FIELDS[name];
  if (name === 'scope') {
    const known = h('datalist', { id: 'scopes' });
    listScopes().then((scopes) => fill(known, scopes.map(({ scope }) => scope && h('option', { value: scope }))), () => {});
    return field(label, [h('input', { name, value, placeholder: 'all', autocapitalize: 'off', list: known.id }), known]);
  }
  if (!Array.isArray(hint)) return field(label, h('input', { name, value, placeholder: hint, autocapitalize: 'off' }));
  return field(label, h('select', { name },
    h('option', { value: '' }, name === 'order' ? 'newest' : 'any'),
    hint.map((choice) => h('option', { value: choice, selected: choice === value }, choice === 'true' ? 'yes' : choice)),
  ));
}
