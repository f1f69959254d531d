// Brief news of what an action did.

import { h } from './dom.js';
import { icon } from './icons.js';

/**
 * Bad news stays until it is dismissed.
 * @param {string} message
 * @param {'good' | 'warn' | 'bad'} [tone]
 */
export function toast(message, tone = 'good') {
  /** @type {() => void} */
  const dismiss = () => element.remove();
  const element = h(
    'div',
    `toast ${tone}`,
    icon(tone === 'good' ? 'check' : 'alert'),
    h('p', {}, message),
    h('button', { class: 'button bare', 'aria-label': 'Dismiss', onclick: dismiss }, icon('close')),
  );
  const shelf = /** @type {HTMLElement & {togglePopover(isOpen: boolean): void}} */ (
    document.getElementById('toasts')
  );
  shelf.querySelector('.good')?.remove();
  shelf.append(element);
  // Opening it anew lifts it above any dialog.
  shelf.togglePopover(false);
  shelf.togglePopover(true);
  if (tone === 'good') setTimeout(dismiss, 4000);
}
