// Offers each identity provider, and asks for a token.

import { fieldError, messageOf, signIn } from '../api/client.js';
import { beginLogin, loginProviders } from '../api/login.js';
import { clearErrors, field, showErrors } from '../forms/field.js';
import { h, show } from '../ui/dom.js';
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

  const alert = h('div', { class: 'form-error', role: 'alert' }, reason && notice('warn', reason));
  /** @param {unknown} error */
  const showFailure = (error) => show(alert, notice('warn', messageOf(error)));

  /** @param {{name: string}} provider */
  const providerButton = ({ name }) =>
    h(
      'button',
      { type: 'button', class: 'button primary', onclick: () => beginLogin(name).catch(showFailure) },
      `Sign in with ${name}`,
    );
  const submit = h('button', { type: 'submit', class: 'button primary' }, 'Sign in');
  loginProviders().then((providers) => {
    alert.after(...providers.map(providerButton));
    submit.classList.toggle('primary', providers.length === 0);
  }, showFailure);

  const form = h(
    'form',
    { class: 'card', onsubmit },
    h('div', {}, h('h1', {}, 'Sign in'), h('p', 'muted', 'Order services, and watch them arrive.')),
    alert,
    field('token', 'Token', input, { hint: 'It is kept in this tab only.' }),
    submit,
  );
  const help = [
    'The first admin’s token is in ',
    h('code', {}, 'admin.token'),
    ', in the server’s data directory.',
  ];
  return h('main', 'sign-in', brand(), form, h('p', 'muted small', help));
}
