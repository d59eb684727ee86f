// Builds elements. A string only ever becomes a text node or an attribute's value.

/** @import { Child } from './types.js' */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Props */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Props} props Its classes; or its attributes, with listeners as `onclick`.
 * @param {Child[]} children
 */
export function h(tag, props = '', ...children) {
  return build(document.createElement(tag), props, children);
}

/** @param {string} tag @param {Props} props @param {Child[]} children */
export function svg(tag, props, ...children) {
  return build(document.createElementNS('http://www.w3.org/2000/svg', tag), props, children);
}

/** Replaces an element's children. @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...flatten(children));
}

/** One of the elements in index.html. @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** A form's fields by name, without the space around them. @param {HTMLFormElement} form */
export function valuesOf(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]));
}

/**
 * @template {Element} Built
 * @param {Built} element @param {string | Props} props @param {Child[]} children
 */
function build(element, props, children) {
  for (const [name, value] of Object.entries(typeof props === 'string' ? { class: props || null } : props)) {
    if (typeof value === 'function') element.addEventListener(name.slice('on'.length), value);
    else if (value === true) element.setAttribute(name, '');
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  fill(element, children);
  return element;
}

/** @param {Child} child @returns {(Node | string)[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (child === false || child == null || child === '') return [];
  return [typeof child === 'number' ? String(child) : child];
}
