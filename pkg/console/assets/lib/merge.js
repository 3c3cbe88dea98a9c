// The three-way merge of an edit with what someone else has written since it began.
/** @import { Json } from './types.js' */
/** @import { Path } from './json.js' */
import { getAt, isObject, put } from './json.js';

/** @typedef {'mine' | 'theirs'} Side */
/** @typedef {{path: Path, mine: Json, theirs: Json}} Clash A value is undefined where that side removed the field. */

/** Whether two values are the same, whatever the order of their keys. @param {Json} a @param {Json} b @returns {boolean} */
function equal(a, b) {
  const areLists = Array.isArray(a) && Array.isArray(b);
  if (!areLists && !(isObject(a) && isObject(b))) return a === b;

  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => equal(getAt(a, [key]), getAt(b, [key])));
}

/**
 * Objects are merged by key. A list is one value, since nothing says which of its items are the same.
 * @param {{base: Json, mine: Json, theirs: Json}} versions
 * @param {Side} winner Whose value to take where both sides changed one field differently.
 * @returns {{merged: Json, clashes: Clash[]}}
 */
export function merge(versions, winner) {
  /** @type {Clash[]} */
  const clashes = [];

  /** @param {Path} path @returns {Json} */
  function mergeAt(path) {
    const base = getAt(versions.base, path);
    const mine = getAt(versions.mine, path);
    const theirs = getAt(versions.theirs, path);
    if (equal(theirs, base) || equal(theirs, mine)) return mine;
    if (equal(mine, base)) return theirs;

    if (!isObject(mine) || !isObject(theirs)) {
      clashes.push({ path, mine, theirs });
      return winner === 'mine' ? mine : theirs;
    }

    const object = {};
    for (const key of new Set([...Object.keys(mine), ...Object.keys(theirs)])) {
      const value = mergeAt([...path, key]);
      if (value !== undefined) put(object, key, value);
    }
    return object;
  }

  return { merged: structuredClone(mergeAt([])), clashes };
}
