// The other namespaces that may bind to an instance, and those that have.

import { asText } from '../api/json.js';
import { setSpec } from '../api/kinds.js';
import { mayWrite } from '../api/session.js';
import { isDeleting } from '../api/state.js';
import { field, textInput } from '../forms/field.js';
import { openForm, reportingFailure } from '../forms/form.js';
import { bindingParameters } from '../forms/instance.js';
import { h } from '../ui/dom.js';
import { button, card } from '../ui/parts.js';

/** @param {Instance} instance */
async function addShare(instance) {
  const parameters = await bindingParameters(instance);
  const input = textInput({ placeholder: 'analytics, bi-*' });
  const hint = 'Separated by commas. The first share that matches a namespace applies.';
  const held = instance.spec.sharedWith ?? [];
  const namespaces = () => input.value.split(/[\s,]+/).filter(Boolean);
  openForm(`Share ${instance.metadata.name}`, {
    content: [
      field('spec.sharedWith', 'Namespaces', input, { hint, required: true }),
      h('p', 'muted', 'The parameters below are forced on each of their bindings.'),
      parameters.element,
    ],
    submit: 'Share',
    request: () =>
      setSpec(instance, {
        sharedWith: [...held, { namespaces: namespaces(), parameters: parameters.read() }],
      }),
    done: 'Shared',
  });
}

/**
 * @param {Instance} instance
 * @param {number} index
 */
function withdrawShare(instance, index) {
  const held = instance.spec.sharedWith ?? [];
  openForm(`Stop sharing with ${held[index].namespaces.join(', ')}?`, {
    content: h('p', {}, 'Their bindings are deleted, and whatever uses them loses access.'),
    submit: 'Withdraw share',
    isDangerous: true,
    request: () => setSpec(instance, { sharedWith: held.filter((_, place) => place !== index) }),
    done: 'Share withdrawn',
  });
}

/** @param {Instance} instance */
export function sharesCard(instance) {
  const mayEdit = mayWrite(instance.metadata.namespace) && !isDeleting(instance);
  const shares = (instance.spec.sharedWith ?? []).map(({ namespaces, parameters = {} }, index) =>
    h(
      'li',
      {},
      h('span', 'grow', namespaces.join(', ')),
      Object.entries(parameters).map(([key, value]) => h('code', {}, `${key}=${asText(value)}`)),
      mayEdit && button('Withdraw', () => withdrawShare(instance, index), { look: 'compact danger' }),
    ),
  );
  const bound = (instance.status.sharedBindings ?? []).map((it) => `${it.namespace}/${it.name}`);
  return card(
    'Shared with',
    [
      shares.length ? h('ul', 'rows', shares) : h('p', 'muted', 'No other namespace may bind to it.'),
      bound.length > 0 && h('p', 'muted', `Bound from there: ${bound.join(', ')}`),
    ],
    mayEdit &&
      button(
        'Share',
        reportingFailure(() => addShare(instance)),
        { look: 'compact' },
      ),
  );
}
