// The daemon's HTTP routes. Paths are relative, so that a proxy may serve deja under a prefix.

/** @import { Activity, Incident, Listing, Memory, Status, Why } from './types.js' */

const TIMEOUT_MS = 30_000;
/** The most that the daemon lists at once. */
const MAX_INCIDENTS = '1000';

/** A failure whose message is meant for the person at the page. */
export class Problem extends Error {
  /** @param {string} message @param {number} [status] */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {string} method @param {string} path @param {object} [body] @returns {Promise<any>} */
export async function request(method, path, body) {
  // A page opened with a token in its URL may not fetch relative to that URL.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, {
    method,
    headers: body ? { 'content-type': 'application/json' } : {},
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Problem('deja does not answer. Check that the daemon is running; `deja doctor` says what is wrong');
  });
  // A cluster has stored the change, and cannot say yet what came of it.
  if (response.ok && response.status !== 202) return response.status === 204 ? null : response.json();
  const problem = await response.json().catch(() => ({}));
  throw new Problem(problem.detail ?? `the server answered ${response.status}; try again`, response.status);
}

/** @param {string} path @param {Record<string, string>} [query] */
export function get(path, query) {
  return request('GET', query ? `${path}?${new URLSearchParams(query)}` : path);
}

/** For `catch`: makes null of a 404, and throws anything else again. @param {unknown} error */
function nullIfMissing(error) {
  if (error instanceof Problem && error.status === 404) return null;
  throw error;
}

/** @type {(query: Record<string, string>) => Promise<Listing>} */
export const listMemories = (query) => get('v1/memories', query);
/** @type {(query: Record<string, string>) => Promise<Incident[]>} */
export const listIncidents = async (query) => (await get('v1/incidents', query)).incidents;
/** @type {(query: Record<string, string>) => Promise<Incident[]>} */
export const listOpenIncidents = (query) => listIncidents({ ...query, state: 'open', limit: MAX_INCIDENTS });
/** @type {(id: string) => Promise<Incident | null>} */
export const getIncident = (id) => get(`v1/incidents/${encodeURIComponent(id)}`).catch(nullIfMissing);
/** @type {(id: string) => Promise<Memory | null>} */
export const getMemory = (id) => get(`v1/memories/${id}`).catch(nullIfMissing);
/** @type {(id: string) => Promise<Why | null>} */
export const getWhy = (id) => get('v1/why', { id }).catch(nullIfMissing);
/** @type {() => Promise<{ scope: string, memories: number }[]>} */
export const listScopes = () => get('v1/scopes');
/** @type {() => Promise<Status>} */
export const getStatus = () => get('v1/status');
/** @type {() => Promise<Activity>} */
export const getActivity = () => get('v1/activity');
