// The object being edited, which the form and the YAML view share.
/** @import { Json } from '../lib/types.js' */
/** @import { Path } from '../lib/json.js' */
import { getAt, put } from '../lib/json.js';

/** Sends `change` after every edit. */
export class Draft extends EventTarget {
  /** Parents made only to hold a field. They go when it does, while an empty object that the user wrote stays. */
  #implied = new WeakSet();
  /** Where the last edit was made. @type {'form' | 'yaml'} */
  source = 'form';

  /** @param {Json} value */
  constructor(value) {
    super();
    this.value = value;
  }

  /** @param {Path} path */
  get(path) {
    return getAt(this.value, path);
  }

  /** @param {Json} value @param {'form' | 'yaml'} source */
  replace(value, source) {
    this.value = value;
    this.source = source;
    this.dispatchEvent(new Event('change'));
  }

  /** @param {Path} path @param {Json} value Undefined removes the field or item. */
  set(path, value) {
    if (value === undefined) this.#remove(path);
    else this.#assign(path, value);
    this.replace(this.value, 'form');
  }

  /** @param {Path} path @param {Json} value */
  #assign(path, value) {
    const above = path.slice(0, -1);
    const key = path[path.length - 1];
    let parent = this.get(above);
    if (typeof parent !== 'object' || parent === null) {
      parent = typeof key === 'number' ? [] : {};
      this.#implied.add(parent);
      this.#assign(above, parent);
    }
    put(parent, key, value);
  }

  /** @param {Path} path */
  #remove(path) {
    if (this.get(path) === undefined) return;
    const above = path.slice(0, -1);
    const key = path[path.length - 1];
    const parent = this.get(above);
    if (Array.isArray(parent)) parent.splice(Number(key), 1);
    else delete parent[key];
    if (this.#implied.has(parent) && !Object.keys(parent).length) this.#remove(above);
  }
}
