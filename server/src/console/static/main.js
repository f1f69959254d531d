// Starts the console, and swaps pages as the address changes.

import { messageOf, signIn } from './api/client.js';
import { keepsNumbersExact } from './api/json.js';
import { address } from './api/kinds.js';
import { finishLogin, isBackFromIssuer } from './api/login.js';
import { endSession, sessionEvents, token } from './api/session.js';
import { signInPage } from './pages/sign-in.js';
import { allowedRoutes, openPage } from './routes.js';
import { closeDialogs } from './ui/dialog.js';
import { h } from './ui/dom.js';
import { refreshTimes } from './ui/format.js';
import { empty, failure, loading } from './ui/placeholders.js';
import { createShell } from './ui/shell.js';
import { applyTheme } from './ui/theme.js';

const TOKEN_LINK = '#token=';
const app = /** @type {HTMLElement} */ (document.getElementById('app'));

/**
 * Present while someone is signed in.
 * @type {ReturnType<typeof createShell> | undefined}
 */
let shell;
let context = new AbortController();

function leavePage() {
  context.abort();
  context = new AbortController();
  closeDialogs();
}

function showPage() {
  leavePage();
  if (!shell) return;
  // A control that changes the address keeps the focus, if the new page has it too.
  const focused = document.activeElement?.id;
  const { name, content } = openPage(location.hash, context.signal);
  shell.showPage(name, content);
  if (focused) document.getElementById(focused)?.focus();
}

function enter() {
  shell = createShell(allowedRoutes());
  app.replaceChildren(shell.element);
  showPage();
}

function askForToken(reason = '') {
  leavePage();
  shell = undefined;
  document.getElementById('toasts')?.replaceChildren();
  app.replaceChildren(signInPage(enter, reason));
  app.querySelector('input')?.focus();
}

/** Takes a token out of the address, and out of the tab's history. */
function takeLinkedToken() {
  if (!location.hash.startsWith(TOKEN_LINK)) return '';
  const escaped = location.hash.slice(TOKEN_LINK.length).replaceAll('+', '%2B');
  history.replaceState(null, '', address('attention'));
  return new URLSearchParams(`token=${escaped}`).get('token') ?? '';
}

/** @param {string} candidate */
function start(candidate) {
  leavePage();
  shell = undefined;
  if (!candidate) {
    askForToken();
    return;
  }
  signIn(candidate).then(enter, (error) => {
    if (error.code === 401 || error.code === 403) endSession(messageOf(error));
    else
      app.replaceChildren(
        h(
          'main',
          'sign-in',
          failure(error, () => start(candidate)),
        ),
      );
  });
}

/** @param {KeyboardEvent} event */
function focusSearch(event) {
  const isTyping = event.target instanceof Element && event.target.closest('input, textarea, select, dialog');
  const search = /** @type {HTMLElement | null} */ (app.querySelector('input[type=search]'));
  if (event.key !== '/' || isTyping || !search) return;
  event.preventDefault();
  search.focus();
}

applyTheme();
if (keepsNumbersExact) {
  sessionEvents.addEventListener('end', (event) => askForToken(/** @type {CustomEvent} */ (event).detail));
  addEventListener('hashchange', () =>
    location.hash.startsWith(TOKEN_LINK) ? start(takeLinkedToken()) : showPage(),
  );
  addEventListener('keydown', focusSearch);
  setInterval(refreshTimes, 15000);
  // The advice to reload must go, since the address is about to lose its token or code.
  app.replaceChildren(h('div', 'sign-in', loading()));
  if (isBackFromIssuer()) finishLogin().then(start, (error) => endSession(messageOf(error)));
  else start(takeLinkedToken() || token());
} else {
  takeLinkedToken();
  const reason = 'It would round large numbers in parameters. Use a current Chrome, Edge, Firefox or Safari.';
  app.replaceChildren(h('main', 'sign-in', empty('alert', 'This browser is too old', reason)));
}
