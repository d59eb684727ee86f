// Numbers, sizes and times in words.

const NUMBER = new Intl.NumberFormat('en');
const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
/** @type {[string, number][]} */
const UNITS = [['d', 86_400], ['h', 3600], ['min', 60], ['s', 1]];
const WEEK_SECONDS = 7 * 86_400;

/** @param {number} value */
export const number = (value) => NUMBER.format(value);
/** @param {number} value */
export const compact = (value) => COMPACT.format(value);
/** @param {number} share */
export const percent = (share) => (share > 0 && share < 0.005 ? '<1%' : `${Math.round(share * 100)}%`);
/** @param {number} value */
export const signed = (value) => `${value < 0 ? '−' : '+'}${Math.abs(value).toFixed(2)}`;
/** @param {number} count @param {string} one */
export const plural = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
/** @param {string} text @param {number} length */
export const clip = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
/** @param {unknown} value */
export const plain = (value) => (typeof value === 'string' ? value : JSON.stringify(value));

/** Spells out the characters that would hide or reorder what is read. @param {string} text */
export function visible(text) {
  return text.replace(/\p{Cf}/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** The daemon's messages are clauses. @param {string} text */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? '' : '.');
}

/** @param {unknown} error */
export function messageOf(error) {
  return sentence(error instanceof Error ? error.message : String(error));
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${Number((size / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {number} seconds */
export function period(seconds) {
  const [unit, length] = UNITS.find(([, length]) => seconds >= length) ?? ['s', 1];
  return `${Math.round(seconds / length)} ${unit}`;
}

/** In the browser's time zone. @param {string | number} time */
export function dateTime(time) {
  const date = new Date(time);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return local.toISOString().slice(0, 16).replace('T', ' ');
}

/** @param {string | number} time */
export function dateTimeWithSeconds(time) {
  return `${dateTime(time)}:${String(new Date(time).getSeconds()).padStart(2, '0')}`;
}

/** How long ago or ahead, within a week; beyond that, the date. @param {string} time */
export function relative(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  if (Math.abs(seconds) > WEEK_SECONDS) return dateTime(time);
  if (Math.abs(seconds) < 60) return seconds > -5 ? 'just now' : 'within a minute';
  return seconds > 0 ? `${period(seconds)} ago` : `in ${period(-seconds)}`;
}
