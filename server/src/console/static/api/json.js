// JSON that keeps every digit. A number that a double would change is held as its source text,
// which `JSON.stringify` writes back as it was.

/** @type {{rawJSON(text: string): object, isRawJSON(value: unknown): boolean}} */
const sourceText = /** @type {any} */ (JSON);

export const keepsNumbersExact = 'rawJSON' in JSON;

const LONG_NUMBER = /[:,[]\s*-?\d{16}/;
/** Such as `1.0` and `1e20`, which JavaScript would write back as integers. */
const WHOLE_FLOAT = /[:,[]\s*-?\d[\d.]*(\.0|e\+?\d+)\s*[,}\]]/;

/**
 * @param {string} text
 * @param {(value: number) => boolean} matters Whether a change to this number's spelling would.
 * @returns {any}
 */
export function parseExact(text, matters = () => true) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const keep = (_key, value, context) =>
    context && typeof value === 'number' && matters(value) && String(value) !== context.source
      ? sourceText.rawJSON(context.source)
      : value;
  return JSON.parse(text, keep);
}

/**
 * The specs with parameters in an object, a list or a line of a watch.
 * @param {any} reply
 * @returns {JsonObject[]}
 */
const specsIn = (reply) =>
  [reply, reply?.object, ...listOf(reply?.items)]
    .map((object) => object?.spec)
    .filter((spec) => isObject(spec?.parameters));

/**
 * A reviver makes a long list slow to parse, so a reply gets one only if it needs it.
 * @param {string} text
 */
export function parseReply(text) {
  const reply = LONG_NUMBER.test(text)
    ? parseExact(text, (value) => !Number.isSafeInteger(value))
    : JSON.parse(text);
  const specs = WHOLE_FLOAT.test(text) ? specsIn(reply) : [];
  // Forms send parameters back, so those keep their spelling. Prices and hours must stay numbers.
  const exact = specs.length ? specsIn(parseExact(text)) : [];
  for (const [index, spec] of specs.entries()) spec.parameters = exact[index].parameters;
  return reply;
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
export const asText = (value) => (typeof value === 'string' ? value : (JSON.stringify(value) ?? ''));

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
