// Everything that is stalled or has drifted. Watching all these kinds would take most of the
// browser's connections, so the page is read on request.

import { list } from '../api/client.js';
import { KINDS, pageOf } from '../api/kinds.js';
import { conditionOf, isTrue, humanize } from '../api/state.js';
import { h, region } from '../ui/dom.js';
import { time } from '../ui/format.js';
import { badge, button, pageHeader } from '../ui/parts.js';
import { empty, loaded } from '../ui/placeholders.js';
import { pagedTable } from '../ui/table.js';

/** @typedef {{object: Resource, condition: Condition}} Problem */

/**
 * @param {Resource} object
 * @returns {Problem[]}
 */
function problemsOf(object) {
  const isStalled = isTrue(object, 'Stalled');
  const condition = conditionOf(object, isStalled ? 'Stalled' : 'UpToDate');
  return condition && (isStalled || condition.reason === 'Drifted') ? [{ object, condition }] : [];
}

/** @type {import('../ui/table.js').Column<Problem>[]} */
const COLUMNS = [
  {
    heading: 'Object',
    cell: ({ object: { kind, metadata } }) => [
      h('a', { class: 'row-link', href: pageOf(kind, metadata) }, metadata.name),
      h('p', 'muted small', humanize(KINDS[kind].noun), metadata.namespace && ` in ${metadata.namespace}`),
    ],
  },
  {
    heading: 'State',
    cell: ({ condition }) =>
      condition.type === 'Stalled' ? badge('Stalled', 'bad') : badge('Drifted', 'warn'),
  },
  { heading: 'Why', look: 'prose', cell: ({ condition }) => condition.message },
  { heading: 'Since', look: 'minor end', cell: ({ condition }) => time(condition.lastTransitionTime) },
];

/** @param {AbortSignal} signal */
async function problemsTable(signal) {
  const lists = await Promise.all(Object.values(KINDS).map(({ plural }) => list({ path: plural }, signal)));
  const found = lists.flat().flatMap(problemsOf);
  if (!found.length) return empty('check', 'All is well', 'Nothing is stalled, and nothing has drifted.');
  const rows = pagedTable(COLUMNS, (problem) => problem.object.metadata.uid);
  rows.showRows(found);
  return rows.element;
}

/** @param {PageContext} context */
export function attentionPage({ signal }) {
  const place = region();
  const read = () => place.replaceChildren(loaded(signal, () => problemsTable(signal)));
  read();
  const lead = 'What has stopped until a person acts, and what differs at its broker.';
  return [
    pageHeader('Needs attention', { lead, actions: button('Refresh', read, { symbol: 'rotate' }) }),
    place,
  ];
}
