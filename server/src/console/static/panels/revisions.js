// An object's saved specs: what each changed, and the way back to it.

import { list, messageOf } from '../api/client.js';
import { objectPath } from '../api/kinds.js';
import { mayWrite } from '../api/session.js';
import { isDeleting } from '../api/state.js';
import { openForm } from '../forms/form.js';
import { specDiff } from '../ui/diff.js';
import { h, region, show } from '../ui/dom.js';
import { time } from '../ui/format.js';
import { button, card, tag } from '../ui/parts.js';
import { loading } from '../ui/placeholders.js';

/**
 * @param {Resource} object
 * @param {Revision} revision
 */
function confirmRollback(object, { generation, spec }) {
  // A rollback leaves these as they are now.
  const { managementPolicies, maintenanceVersion } = object.spec;
  openForm(`Roll back to revision ${generation}?`, {
    content: [
      h('p', {}, 'That spec is written as a new revision, with these changes from the present one:'),
      specDiff(object.spec, { ...spec, managementPolicies, maintenanceVersion }),
    ],
    submit: 'Roll back',
    request: () => ({
      method: 'POST',
      path: `${objectPath(object)}/rollback`,
      query: { ifGeneration: object.metadata.generation },
      body: { generation },
    }),
    done: `Rolling back to revision ${generation}`,
  });
}

/**
 * @param {Resource} object
 * @param {Revision[]} revisions Oldest first.
 */
function history(object, revisions) {
  const mayRollBack = mayWrite(object.metadata.namespace) && !isDeleting(object);
  const entries = revisions.map((revision, index) => {
    const isCurrent = index === revisions.length - 1;
    const heading = h(
      'div',
      'row',
      h('strong', {}, `Revision ${revision.generation}`),
      isCurrent && tag('Current'),
      h('span', 'muted grow', `${revision.author}, `, time(revision.createdAt)),
      !isCurrent &&
        mayRollBack &&
        button('Roll back', () => confirmRollback(object, revision), { look: 'compact' }),
    );
    return h(
      'li',
      { key: revision.generation },
      heading,
      specDiff(revisions[index - 1]?.spec ?? {}, revision.spec),
    );
  });
  return h('ol', 'revisions', entries.reverse());
}

/** @param {AbortSignal} signal */
export function revisionsPanel(signal) {
  const element = region(card('Revisions', loading()));
  let shown = '';

  /** @param {Resource} object */
  async function update(object) {
    // An object on its way out may be gone before the answer comes.
    element.hidden = isDeleting(object);
    const wanted = `${object.metadata.uid}/${object.metadata.generation}`;
    if (wanted === shown || element.hidden) return;
    shown = wanted;
    const retry = () => {
      shown = '';
      update(object);
    };
    const content = await list({ path: `${objectPath(object)}/revisions` }, signal).then(
      (revisions) => history(object, revisions),
      (error) => h('div', 'row', h('p', 'muted grow', messageOf(error)), button('Try again', retry)),
    );
    if (wanted === shown) show(element, card('Revisions', content));
  }
  return { element, update };
}
