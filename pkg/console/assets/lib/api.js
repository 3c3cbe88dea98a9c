// The client of the console's server.
/** @import { Catalog, Context, Installed, InstallRequest, Json, Package, PackageRef } from './types.js' */
/** @import { Pending, Ref, Removal, RemovalRequest, Tile, Transaction } from './types.js' */
import { parse, stringify } from './json.js';
import { packageRef, ref, toQuery } from './route.js';
import { token } from './token.js';

export class ApiError extends Error {
  /** @param {number} status 0 if the server did not answer. @param {Json} body */
  constructor(status, body) {
    super(body?.message || `The server answered with status ${status}.`);
    this.status = status;
    /** @type {{field?: string, message?: string}[]} */
    this.causes = body?.details?.causes ?? [];
  }
}

/** @param {unknown} error @param {number[]} statuses */
export const hasStatus = (error, ...statuses) => error instanceof ApiError && statuses.includes(error.status);

/** For `catch`: turns these statuses into null. @param {number[]} statuses */
export const tolerate =
  (...statuses) =>
  (/** @type {unknown} */ error) => {
    if (hasStatus(error, ...statuses)) return null;
    throw error;
  };

/** @param {string} method @param {string} path @param {Json} [body] @param {Record<string, string>} [extraHeaders] */
export async function request(method, path, body, extraHeaders) {
  const headers = { 'X-Console-Token': token(), ...(body && { 'Content-Type': 'application/json' }), ...extraHeaders };
  let response, text;
  try {
    response = await fetch(path, { method, headers, body: body && stringify(body) });
    text = await response.text();
  } catch {
    throw new ApiError(0, { message: 'Check that kubectl olm console is still running.' });
  }
  if (response.ok) return text ? parse(text) : null;
  throw new ApiError(response.status, text.startsWith('{') ? parse(text) : { message: text });
}

/** @param {string} path @param {Record<string, string>} [query] */
const get = (path, query = {}) => request('GET', `/api/${path}${toQuery(query)}`);
/** @param {string} path @param {Json} body */
const post = (path, body) => request('POST', `/api/${path}`, body);

/** @type {Context | undefined} */
let context;

export const api = {
  /** @returns {Promise<Context>} */
  context: async () => (context ??= await get('context')),
  /** @returns {Promise<Tile[]>} */
  packages: () => get('packages'),
  /** @param {PackageRef} tile @param {string} channel @returns {Promise<Package>} */
  package: (tile, channel) => get('package', { ...packageRef(tile), channel }),
  /** @param {PackageRef} tile */
  iconUrl: (tile) => `/api/icon${toQuery({ ...packageRef(tile), token: token() })}`,
  /** @param {InstallRequest} body @returns {Promise<Transaction>} */
  previewInstall: (body) => post('install/preview', body),
  /** @param {InstallRequest} body @returns {Promise<Transaction>} */
  install: (body) => post('install', body),
  /** @returns {Promise<Installed[]>} */
  installed: (namespace = '') => get('installed', { namespace }),
  /** @param {string} namespace @param {Pending} pending The plan as it was shown. */
  approve: (namespace, { plan, fingerprint }) => post('approve', { namespace, plan, shown: fingerprint }),
  /** @param {Installed} item The install as it was shown. */
  rollback: (item) => post('rollback', { ...ref(item), shown: item.rollback }),
  /** @param {RemovalRequest} body @returns {Promise<Removal>} */
  previewUninstall: (body) => post('uninstall/preview', body),
  /** @param {RemovalRequest} body @param {string} shown The preview's fingerprint. @returns {Promise<Removal>} */
  uninstall: (body, shown) => post('uninstall', { ...body, shown }),
  /** @returns {Promise<Catalog[]>} */
  catalogs: () => get('catalogs'),
  /** @param {{name: string, namespace: string, image: string, displayName: string}} body */
  addCatalog: (body) => post('catalogs', body),
  /** @param {Ref} catalog */
  removeCatalog: (catalog) => post('catalogs/remove', ref(catalog)),
  /** @param {string} text @returns {Promise<Json>} */
  parseYaml: async (text) => (await post('yaml/parse', { text })).value,
  /** @param {Json} value @returns {Promise<string>} */
  formatYaml: async (value) => (await post('yaml/format', { value })).text,
};
