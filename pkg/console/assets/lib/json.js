// JSON that keeps 64-bit integers exact, as BigInts, where the browser allows; and paths into JSON values.
/** @import { Json } from './types.js' */

/** @typedef {(string | number)[]} Path */

const { rawJSON } = /** @type {{rawJSON?: (text: string) => unknown}} */ (JSON);

/** @param {string} digits */
export const toInteger = (digits) => (Number.isSafeInteger(Number(digits)) ? Number(digits) : BigInt(digits));

/** @param {string} text @returns {Json} */
export function parse(text) {
  /** @param {string} _ @param {Json} value @param {{source?: string}} [context] */
  const exact = (_, value, { source = '' } = {}) => (/^-?\d{16,}$/.test(source) ? toInteger(source) : value);
  return JSON.parse(text, /\d{16}/.test(text) ? exact : undefined);
}

/** @param {Json} value */
export function stringify(value) {
  return JSON.stringify(value, (_, item) =>
    typeof item === 'bigint' ? (rawJSON?.(String(item)) ?? Number(item)) : item,
  );
}

/** @param {unknown} value @returns {value is Record<string, Json>} */
export const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

/** @param {Json} root @param {Path} path @returns {Json} */
export function getAt(root, path) {
  return path.reduce((at, key) => (at && typeof at === 'object' && Object.hasOwn(at, key) ? at[key] : undefined), root);
}

/** Assigns an own property, even one named `__proto__`. @param {Json} object @param {string | number} key @param {Json} value */
export function put(object, key, value) {
  Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Splits `a.b[0].c`. @param {string} text */
export const splitPath = (text) => text.split(/[.[\]]+/).filter(Boolean);

/** The JSON merge patch (RFC 7386) from one object to another. @param {Json} from @param {Json} to */
export function mergePatch(from, to) {
  const patch = {};
  for (const key of new Set([...Object.keys(from), ...Object.keys(to)])) {
    const before = getAt(from, [key]);
    const after = getAt(to, [key]);
    if (stringify(before) === stringify(after)) continue;
    put(patch, key, isObject(before) && isObject(after) ? mergePatch(before, after) : (after ?? null));
  }
  return patch;
}
