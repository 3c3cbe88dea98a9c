// Routes have the form #/page?key=value, so that the URL holds the state of a page.
/** @import { PackageRef, Ref } from './types.js' */

/** @typedef {Record<string, string | string[] | undefined>} Params */

export function currentRoute() {
  const [, name, query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { name: name || 'hub', params: new URLSearchParams(query) };
}

/** Sets parameters; an empty value removes one. @param {Params} params */
export function toQuery(params, query = new URLSearchParams()) {
  for (const [key, values] of Object.entries(params)) {
    query.delete(key);
    for (const value of [values].flat()) if (value) query.append(key, value);
  }
  return query.size ? `?${query}` : '';
}

/** @param {string} page @param {Params} [params] */
export const href = (page, params = {}) => `#/${page}${toQuery(params)}`;

/** The current address with some parameters changed. @param {Params} params */
export function hrefWith(params) {
  const route = currentRoute();
  return `#/${route.name}${toQuery(params, route.params)}`;
}

/** Records state in the URL, with no new history entry and no new page. @param {Params} params */
export const remember = (params) => history.replaceState(history.state, '', hrefWith(params));

/** @param {string} address */
export const go = (address) => location.assign(address);

/** Draws the current page anew. */
export const reload = () => dispatchEvent(new HashChangeEvent('hashchange'));

/**
 * @template {string} Key
 * @param {URLSearchParams} params @param {Key[]} keys
 */
export function pick(params, ...keys) {
  return /** @type {Record<Key, string>} */ (Object.fromEntries(keys.map((key) => [key, params.get(key) ?? ''])));
}

/** @param {PackageRef} tile */
export const packageRef = ({ name, catalog, catalogNamespace }) => ({ name, catalog, catalogNamespace });

/** @param {Ref} item */
export const ref = ({ api, namespace, name }) => ({ api, namespace, name });
