// Asks for a token.

import { fieldError, messageOf, signIn } from '../api/client.js';
import { clearErrors, field, showErrors } from '../forms/field.js';
import { h } from '../ui/dom.js';
import { notice } from '../ui/parts.js';
import { brand } from '../ui/shell.js';

/**
 * @param {() => void} onSignedIn
 * @param {string} reason Why the last session or attempt ended.
 */
export function signInPage(onSignedIn, reason) {
  document.title = 'Sign in · Sutler';
  const input = h('input', { type: 'password', autocomplete: 'off' });

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    clearErrors(form);
    signIn(input.value.trim()).then(onSignedIn, (error) =>
      showErrors(form, fieldError('token', messageOf(error))),
    );
  }

  const form = h(
    'form',
    { class: 'card', onsubmit },
    h('div', {}, h('h1', {}, 'Sign in'), h('p', 'muted', 'Order services, and watch them arrive.')),
    h('div', { class: 'form-error', role: 'alert' }, reason && notice('warn', reason)),
    field('token', 'Token', input, { hint: 'It is kept in this tab only.' }),
    h('button', { type: 'submit', class: 'button primary' }, 'Sign in'),
  );
  const help = [
    'The first admin’s token is in ',
    h('code', {}, 'admin.token'),
    ', in the server’s data directory.',
  ];
  return h('main', 'sign-in', brand(), form, h('p', 'muted small', help));
}
