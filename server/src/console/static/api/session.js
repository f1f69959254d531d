// Who is signed in, and what they may do. The token lasts as long as the tab. These checks only
// decide what to show: the server judges every request.

const TOKEN = 'sutler.token';
const SYSTEM_NAMESPACE = 'sutler-system';

/** @typedef {{account: string, grants: {role: string, namespaces?: string[]}[]}} Identity */

/** @type {Identity | undefined} */
let identity;

/**
 * Namespaces need no creating, so the only list of them is the one met along the way.
 * @type {Set<string>}
 */
const namespacesSeen = new Set();
let namespaceChosen = '';

/** Fires `end` when the session does, with the reason as its detail. */
export const sessionEvents = new EventTarget();

export const token = () => sessionStorage.getItem(TOKEN) ?? '';
export const account = () => identity?.account;

/**
 * @param {string} newToken
 * @param {Identity} newIdentity
 */
export function beginSession(newToken, newIdentity) {
  sessionStorage.setItem(TOKEN, newToken);
  identity = newIdentity;
  namespaceChosen = '';
  namespacesSeen.clear();
  for (const pattern of identity.grants.flatMap((grant) => grant.namespaces ?? [])) {
    if (!pattern.includes('*')) namespacesSeen.add(pattern);
  }
}

export function endSession(reason = '') {
  sessionStorage.removeItem(TOKEN);
  identity = undefined;
  sessionEvents.dispatchEvent(new CustomEvent('end', { detail: reason }));
}

/** @param {string} role */
const grantsOf = (role) => identity?.grants.filter((grant) => grant.role === role) ?? [];

export const isAdmin = () => grantsOf('admin').length > 0;
export const writesSomewhere = () => isAdmin() || grantsOf('developer').length > 0;
export const highestRole = () => (isAdmin() ? 'Administrator' : writesSomewhere() ? 'Developer' : 'Viewer');

/** @param {string | undefined} namespace */
export function mayWrite(namespace = '') {
  // A pattern holds only letters, digits, `-` and `*`.
  const matches = (/** @type {string} */ pattern) =>
    new RegExp(`^${pattern.replace(/\*+/g, '.*')}$`).test(namespace);
  const isGranted = grantsOf('developer').some((grant) => grant.namespaces?.some(matches));
  return isAdmin() || (namespace !== SYSTEM_NAMESPACE && isGranted);
}

/** @param {string | undefined} namespace */
export function noteNamespace(namespace) {
  if (namespace) namespacesSeen.add(namespace);
}

export const knownNamespaces = () => [...namespacesSeen].sort();

/** The namespace that lists are narrowed to, or `''` for all. */
export const chosenNamespace = () => namespaceChosen;

/** @param {string} namespace */
export function chooseNamespace(namespace) {
  namespaceChosen = namespace;
  noteNamespace(namespace);
}

/** Where a new object most likely belongs. */
export function likelyNamespace() {
  return [namespaceChosen, 'default', ...knownNamespaces()].find((it) => it && mayWrite(it)) ?? '';
}
