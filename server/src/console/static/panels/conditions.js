// Where an object stands: a notice while it is not simply ready, and its conditions in full.

import { stateOf, words } from '../api/state.js';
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

/**
 * @param {Condition} condition
 * @returns {Tone}
 */
function toneOf({ type, status }) {
  if (status !== 'True') return 'quiet';
  return type === 'Stalled' ? 'bad' : type === 'Reconciling' ? 'busy' : 'good';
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
      h('strong', {}, words(condition.type)),
      badge(condition.status, toneOf(condition)),
      h(
        'p',
        { class: 'muted', title: condition.reason },
        !isIdle && ((!isRepeat && condition.message) || words(condition.reason)),
      ),
    );
  };
  const none = h('p', 'muted', 'None have been reported yet.');
  return card('Conditions', conditions.length ? h('ul', 'conditions', conditions.map(row)) : none);
}
