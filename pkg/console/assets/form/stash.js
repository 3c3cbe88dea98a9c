// Keeps an unsaved draft in the tab's session storage, so that it outlasts Back and a reload.
/** @import { Json } from '../lib/types.js' */
import { parse, stringify } from '../lib/json.js';

/**
 * @typedef {object} Stashed
 * @property {Json} value The draft, as it last parsed.
 * @property {string | null} typed The YAML as it was typed, with its comments and errors. Null if the form was edited last.
 * @property {Json} original The stored object that the draft is an edit of. Null when creating.
 */

/** The place of one editor's draft. */
export class Stash {
  #key;

  /** @param {string} address The editor's route. */
  constructor(address) {
    this.#key = `draft ${address}`;
  }

  /** @returns {Stashed | null} */
  read() {
    return parse(sessionStorage.getItem(this.#key) ?? 'null');
  }

  /** Returns whether the browser had room for it. @param {Stashed} draft */
  write(draft) {
    try {
      sessionStorage.setItem(this.#key, stringify(draft));
      return true;
    } catch {
      // An older draft must not come back in this one's place.
      this.clear();
      return false;
    }
  }

  clear() {
    sessionStorage.removeItem(this.#key);
  }
}
