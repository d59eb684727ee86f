// All that a page shows follows from the URL's fragment, so any view can be shared.

/** @import { Route } from './types.js' */

/** @returns {Route} */
export function currentRoute() {
  const [path, ...query] = location.hash.replace(/^#\/?/, '').split('?');
  const [name, ...id] = path.split('/');
  return { name: name || 'incidents', id: decode(id.join('/')), params: new URLSearchParams(query.join('?')) };
}

/** The link to a page, without the parameters that are empty. @param {string} name @param {Record<string, string>} [params] */
export function pageUrl(name, params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return `#/${name}${query && '?'}${query}`;
}

/** The link to the same page with some parameters changed. @param {Route} route @param {Record<string, string>} changes */
export function changedUrl(route, changes) {
  return pageUrl(route.name, { ...Object.fromEntries(route.params), ...changes });
}

/** @param {string} id A memory's id, or an input's. */
export function memoryUrl(id) {
  return `#/memory/${encodeURIComponent(id)}`;
}

/** @param {string} id */
export function incidentUrl(id) {
  return `#/incidents/${encodeURIComponent(id)}`;
}

/** A broken escape is kept as it was typed, for the page to say that it knows no such id. @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
