// Where an object stands: a notice while it is not simply ready, and its conditions in full.

import { humanize, isDeleting, isTrue, stateOf } from '../api/state.js';
import { h } from '../ui/dom.js';
import { time } from '../ui/format.js';
import { badge, card, notice } from '../ui/parts.js';

/**
 * @param {Resource<unknown>} object
 * @param {Content} [retry] Offered when it has stalled.
 */
export function progressNotice(object, retry) {
  const { label, tone, message } = stateOf(object);
  if (tone === 'good') return undefined;
  const operation = object.status?.currentOperation;
  const said = operation?.description ?? '';
  const timing = operation && [
    'Started ',
    time(operation.startedAt),
    operation.attempts > 1 && ` · attempt ${operation.attempts}`,
    operation.nextAttemptAt && ' · next try ',
    time(operation.nextAttemptAt),
  ];
  const content = [
    h('p', {}, message),
    !message.includes(said) && h('p', {}, `The broker says: ${said}`),
    operation?.startedAt && h('p', 'small', timing),
  ];
  return notice(tone, label, content, tone === 'bad' && retry);
}

/** @param {Resource<unknown>} object */
const isStale = (object) => object.status?.observedGeneration !== object.metadata.generation;

/**
 * Green says that all is well, so nothing is green on an object that has stalled, is being deleted, or has a
 * change that the server has not seen. Whether a condition of a user's own type is good news is not known.
 * @param {Resource<unknown>} object
 * @param {Condition} condition
 * @returns {Tone}
 */
function toneOf(object, { type, status }) {
  if (status !== 'True' || isStale(object)) return 'quiet';
  if (type === 'Stalled') return 'bad';
  if (type === 'Reconciling') return 'busy';
  const isWell = !isTrue(object, 'Stalled') && !isDeleting(object);
  return isWell && ['Ready', 'UpToDate'].includes(type) ? 'good' : 'quiet';
}

/** @param {Resource<unknown>} object */
export function conditionsCard(object) {
  const conditions = object.status?.conditions ?? [];
  /** @param {Condition} condition */
  const row = (condition) => {
    // These two, when false, only repeat what the others say.
    const isIdle = condition.status !== 'True' && ['Reconciling', 'Stalled'].includes(condition.type);
    const isRepeat = conditions.find((it) => it.message === condition.message) !== condition;
    return h(
      'li',
      { key: condition.type },
      h('strong', {}, humanize(condition.type)),
      badge(condition.status, toneOf(object, condition)),
      h(
        'p',
        { class: 'muted', title: condition.reason },
        !isIdle && ((!isRepeat && condition.message) || humanize(condition.reason)),
      ),
    );
  };
  const none = h('p', 'muted', 'None have been reported yet.');
  const stale = isStale(object) && h('p', 'muted small', 'These are from before the last change.');
  return card('Conditions', conditions.length ? [stale, h('ul', 'conditions', conditions.map(row))] : none);
}
