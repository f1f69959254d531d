// Signing in at an identity provider: the tab leaves for the issuer, and comes back with a code.

import { ApiError, loginStep, sendAs } from './client.js';
import { endSession, keepTokens, renewal, token } from './session.js';

const BEGUN = 'sutler.login';

/** @returns {Promise<{name: string, issuer: string}[]>} */
export const loginProviders = async () => (await (await sendAs('', { path: 'login' })).json()).items;

const redirectURI = () => location.origin + location.pathname;

/** @param {string} provider */
export async function beginLogin(provider) {
  const response = await loginStep(provider, 'browser', { redirectURI: redirectURI() });
  const { url, state, verifier } = await response.json();
  sessionStorage.setItem(BEGUN, JSON.stringify({ provider, state, verifier, page: location.hash }));
  location.assign(url);
}

export const isBackFromIssuer = () => new URLSearchParams(location.search).has('state');

/** Takes the code out of the address and the tab's history, and gives the token that it stands for. */
export async function finishLogin() {
  const query = new URLSearchParams(location.search);
  const { provider, state, verifier, page = '' } = JSON.parse(sessionStorage.getItem(BEGUN) ?? '{}');
  sessionStorage.removeItem(BEGUN);
  history.replaceState(null, '', location.pathname + page);
  // Otherwise a link could sign this tab in as someone else.
  if (query.get('state') !== state) {
    if (token()) return token();
    throw new ApiError({ message: 'That sign-in did not begin in this tab. Sign in again.' });
  }
  const code = query.get('code');
  if (!code) {
    const why = query.get('error_description') ?? query.get('error') ?? 'it gave no code';
    throw new ApiError({ message: `The issuer refused: ${why}` });
  }
  const response = await loginStep(provider, 'token', { code, verifier, redirectURI: redirectURI() });
  keepTokens(provider, await response.json());
  return token();
}

/** The tab forgets its tokens, whether or not the issuer can revoke them. */
export function signOut() {
  const { provider = '', refreshToken } = renewal() ?? {};
  endSession();
  if (refreshToken) loginStep(provider, 'logout', { refreshToken }).catch(() => undefined);
}
