// Tables. Only one page of rows is ever drawn, which keeps a list of any length quick.

import { h, region, show } from './dom.js';
import { number } from './format.js';
import { button } from './parts.js';

const PAGE_ROWS = 50;

/**
 * @template T
 * @typedef {object} Column
 * @property {string} heading
 * @property {(row: T) => Content} cell
 * @property {string} [look] `minor` is dropped on a narrow screen; `end` aligns right; `prose` wraps.
 */

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 * @param {(row: T) => string} keyOf
 */
const table = (columns, rows, keyOf) =>
  h(
    'table',
    {},
    h(
      'thead',
      {},
      h(
        'tr',
        {},
        columns.map(({ heading, look }) => h('th', { scope: 'col', class: look }, heading)),
      ),
    ),
    h(
      'tbody',
      {},
      rows.map((row) =>
        h(
          'tr',
          { key: keyOf(row) },
          columns.map(({ cell, look }) => h('td', { class: look }, cell(row))),
        ),
      ),
    ),
  );

/** @param {Resource<unknown>} object */
export const uidOf = (object) => object.metadata.uid;

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {(row: T) => string} keyOf
 */
export function pagedTable(columns, keyOf) {
  const element = region();
  let first = 0;

  /** @param {T[]} rows */
  function showRows(rows) {
    first = Math.max(0, Math.min(first, (Math.ceil(rows.length / PAGE_ROWS) - 1) * PAGE_ROWS));
    const page = rows.slice(first, first + PAGE_ROWS);
    const last = first + page.length;
    const turn = (/** @type {number} */ pages) => () => {
      first += pages * PAGE_ROWS;
      showRows(rows);
    };
    const pager = h(
      'nav',
      { class: 'pager', 'aria-label': 'Pages' },
      h('span', 'muted', `${number(first + 1)}–${number(last)} of ${number(rows.length)}`),
      button('Previous', turn(-1), { disabled: first === 0 }),
      button('Next', turn(1), { disabled: last === rows.length }),
    );
    show(element, h('div', 'card sheet', table(columns, page, keyOf), rows.length > PAGE_ROWS && pager));
  }

  return {
    element,
    showRows,
    /** @param {Content} placeholder */
    showInstead: (placeholder) => show(element, placeholder),
    rewind: () => (first = 0),
  };
}
