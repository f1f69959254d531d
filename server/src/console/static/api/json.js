// JSON that keeps every digit. A number that a double would change is held as its source text,
// which `JSON.stringify` writes back as it was.

/** @type {{rawJSON(text: string): object, isRawJSON(value: unknown): boolean}} */
const sourceText = /** @type {any} */ (JSON);

export const keepsNumbersExact = 'rawJSON' in JSON;

/**
 * @param {string} text
 * @returns {any}
 */
export function parseExact(text) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const keep = (_key, value, context) =>
    context && typeof value === 'number' && !Number.isSafeInteger(value) && String(value) !== context.source
      ? sourceText.rawJSON(context.source)
      : value;
  return JSON.parse(text, keep);
}

/**
 * A reviver makes a long list slow to parse, so a reply gets one only if it needs it.
 * @param {string} text
 */
export function parseReply(text) {
  return /[:,[]\s*-?\d{16}/.test(text) ? parseExact(text) : JSON.parse(text);
}

/**
 * @param {unknown} value
 * @returns {value is JsonObject}
 */
export function isObject(value) {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !sourceText.isRawJSON(value);
}

/**
 * A string as itself, and anything else as JSON.
 * @param {unknown} value
 */
export const plain = (value) => (typeof value === 'string' ? value : (JSON.stringify(value) ?? ''));

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, 2);

/**
 * A broker's free-form field, if it is text.
 * @param {unknown} value
 */
export const textOr = (value, fallback = '') =>
  typeof value === 'string' && value.trim() ? value : fallback;

/**
 * A broker's free-form field, if it is a list.
 * @param {unknown} value
 * @returns {unknown[]}
 */
export const listOf = (value) => (Array.isArray(value) ? value : []);

/**
 * Looks a key up without finding `constructor` and its kin.
 * @template T
 * @param {Record<string, T> | undefined} object
 * @param {string} key
 */
export const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);
