// The differences between two specs, field by field.

import { isObject, own } from '../api/json.js';
import { h } from './dom.js';

/** Bookkeeping that says nothing of what a person asked for. */
const HIDDEN_FIELDS = /^(resolved|planExecution|\w+Requests)$/;

/** @typedef {{path: string, before: unknown, after: unknown}} Difference */

/**
 * @param {unknown} before
 * @param {unknown} after
 * @param {string} path
 * @returns {Difference[]}
 */
function differences(before, after, path) {
  const [left, right] = [before, after].map((side) => (side === undefined ? {} : side));
  if (!isObject(left) || !isObject(right)) {
    return JSON.stringify(before) === JSON.stringify(after) ? [] : [{ path, before, after }];
  }
  return [...new Set([...Object.keys(left), ...Object.keys(right)])]
    .filter((key) => path || !HIDDEN_FIELDS.test(key))
    .flatMap((key) => differences(own(left, key), own(right, key), path ? `${path}.${key}` : key));
}

/**
 * @param {JsonObject} before
 * @param {JsonObject} after
 */
export function specDiff(before, after) {
  /** @param {Difference} difference */
  const row = (difference) =>
    h(
      'li',
      {},
      h('span', 'diff-path', difference.path),
      difference.before !== undefined && h('del', {}, JSON.stringify(difference.before)),
      difference.after !== undefined && h('ins', {}, JSON.stringify(difference.after)),
    );
  const found = differences(before, after, '');
  return found.length ? h('ul', 'diff', found.map(row)) : h('p', 'muted', 'No differences.');
}
