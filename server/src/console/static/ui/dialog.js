// Modal dialogs. The browser's own element traps focus, closes on Escape and hands focus back.

import { h, newId } from './dom.js';
import { icon } from './icons.js';

/**
 * @param {string} title
 * @param {(close: () => void) => Content} content
 */
export function openDialog(title, content) {
  const id = newId();
  /** @type {() => void} */
  const close = () => dialog.close();
  const dialog = h(
    'dialog',
    { 'aria-labelledby': id },
    h(
      'header',
      {},
      h('h2', { id }, title),
      h(
        'button',
        { type: 'button', class: 'button bare', 'aria-label': 'Close', onclick: close },
        icon('close'),
      ),
    ),
    content(close),
  );
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  /** @type {HTMLElement | null} */ (dialog.querySelector('input, select'))?.focus();
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
}
