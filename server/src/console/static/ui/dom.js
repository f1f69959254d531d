// Builds and updates the page. Strings only ever become text nodes and attribute values, so nothing
// that a broker or a user wrote can become markup.

/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/** The handlers that `show` carries over to the elements that it keeps. */
const HANDLERS = /** @type {const} */ (['onclick', 'onchange']);

/**
 * An element. `key` tells it from its siblings when it is drawn again.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} [attributes] A string is its class.
 * @param {...Content} content
 */
export const h = (tag, attributes = {}, ...content) => fill(document.createElement(tag), attributes, content);

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Content} content
 */
export const svg = (tag, attributes, ...content) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, content);

/**
 * A place for `show` to draw in, which adds no box of its own.
 * @param {...Content} content
 */
export const region = (...content) => h('div', 'region', ...content);

let lastId = 0;
export const newId = () => `id-${(lastId += 1)}`;

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes | string} attributes
 * @param {Content[]} content
 */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(
    typeof attributes === 'string' ? { class: attributes } : attributes,
  )) {
    if (typeof value === 'function') Object.assign(element, { [name]: value });
    else if (value !== undefined && value !== false) {
      element.setAttribute(name === 'key' ? 'data-key' : name, value === true ? '' : String(value));
    }
  }
  for (const node of nodesOf(content)) element.append(node);
  return element;
}

/**
 * @param {Content[]} content
 * @returns {Node[]}
 */
function nodesOf(content) {
  return content
    .flat(2)
    .filter((leaf) => leaf || leaf === 0)
    .map((leaf) => (leaf instanceof Node ? leaf : document.createTextNode(String(leaf))));
}

/**
 * Makes `parent` look like `content`, changing only what differs, so that a live update disturbs
 * no focus, selection or open section. A handler must therefore find its element through the event.
 * @param {Node} parent
 * @param {...Content} content
 */
export function show(parent, ...content) {
  const wanted = nodesOf(content);
  const keys = new Set(wanted.map(keyOf));
  for (const node of [...parent.childNodes]) {
    if (keyOf(node) && !keys.has(keyOf(node))) node.remove();
  }
  let present = parent.firstChild;
  for (const node of wanted) {
    if (present?.nodeName === node.nodeName && keyOf(present) === keyOf(node)) {
      update(present, node);
      present = present.nextSibling;
    } else {
      parent.insertBefore(node, present);
    }
  }
  while (present) {
    const extra = present;
    present = present.nextSibling;
    extra.remove();
  }
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute('data-key') : null);

/**
 * @param {Node} present
 * @param {Node} wanted
 */
function update(present, wanted) {
  if (!(present instanceof HTMLElement || present instanceof SVGElement)) {
    if (present.nodeValue !== wanted.nodeValue) present.nodeValue = wanted.nodeValue;
    return;
  }
  const model = /** @type {HTMLElement} */ (wanted);
  for (const name of present.getAttributeNames()) {
    if (name !== 'open' && !model.hasAttribute(name)) present.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  for (const handler of HANDLERS) Object.assign(present, { [handler]: model[handler] });
  show(present, [...model.childNodes]);
}
