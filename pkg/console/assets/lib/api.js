// The client of the console's server.
/** @import { Catalog, Cause, Context, Installed, InstallRequest, Json, Package, PackageRef } from './types.js' */
/** @import { CatalogUser, HistoryEntry, NewCatalog, Pending, Preview, Ref, Refusal, Removal } from './types.js' */
/** @import { RemovalRequest, Rollout, RunningRemoval, Target, Tile, Transaction } from './types.js' */
/** @import { Chart, ClusterHolds, InstallSource, StoredValues, Upgrades, ValuesOutlook } from './types.js' */
import { parse, stringify } from './json.js';
import { packageRef, ref, toQuery } from './route.js';
import { signOut, token } from './token.js';

export class ApiError extends Error {
  /** @param {number} status 0 if the server did not answer. @param {Json} body */
  constructor(status, body) {
    super(body?.message || `The server answered with status ${status}.`);
    this.status = status;
    /** The server's name for the failure, such as `AlreadyExists`. @type {string} */
    this.reason = body?.reason ?? '';
    /** The resource that the failure is about, such as `namespaces`. @type {string} */
    this.resource = body?.details?.kind ?? '';
    /** @type {Cause[]} */
    this.causes = body?.details?.causes ?? [];
    /** Why an install or an upgrade is bound to fail. @type {Refusal | null} */
    this.refusal = body?.refusal ?? null;
  }
}

/** @param {unknown} error @param {number[]} statuses */
export const hasStatus = (error, ...statuses) => error instanceof ApiError && statuses.includes(error.status);

/** @param {unknown} error */
export const isDaemonDown = (error) => error instanceof ApiError && error.reason === 'DaemonDown';

/** Whether a request may have been carried out although it failed. @param {unknown} error */
export const isUnanswered = (error) => hasStatus(error, 0, 502, 504);

/** For `catch`: turns these statuses into null. @param {number[]} statuses */
export const tolerate =
  (...statuses) =>
  (/** @type {unknown} */ error) => {
    if (hasStatus(error, ...statuses)) return null;
    throw error;
  };

/** @param {string} method @param {string} path @param {Json} [body] @param {Record<string, string>} [extraHeaders] */
export async function request(method, path, body, extraHeaders) {
  const sentToken = token();
  const headers = {
    'X-Console-Token': sentToken,
    ...(body && { 'Content-Type': 'application/json' }),
    ...extraHeaders,
  };
  let response, text;
  try {
    response = await fetch(path, { method, headers, body: body && stringify(body) });
    text = await response.text();
  } catch {
    throw new ApiError(0, { message: 'Check that kubectl olm console is still running.' });
  }

  if (response.ok) return text ? parse(text) : null;
  if (response.status === 401) signOut(sentToken);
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
  /** Fails if the daemon has stopped. */
  checkDaemon: () => get('daemon'),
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
  /** @param {Ref} item @returns {Promise<Rollout>} */
  rollout: (item) => get('rollout', ref(item)),
  /** @param {Ref} item @returns {Promise<HistoryEntry[]>} */
  history: (item) => get('history', ref(item)),
  /** @param {Ref} item @param {Pending} pending The plan as it was shown. */
  approve: (item, { fingerprint }) => post('approve', { ...ref(item), shown: fingerprint }),
  /** @param {Ref} item @param {Target} target @returns {Promise<Preview>} */
  previewUpgrade: (item, target) => post('upgrade/preview', { ...ref(item), target }),
  /** @param {Ref} item @param {Target} target @param {string[]} shown The bundles of the preview. */
  upgrade: (item, target, shown) => post('upgrade', { ...ref(item), target, shown }),
  /** @param {Installed} item The install as it was shown. */
  rollback: (item) => post('rollback', { ...ref(item), shown: item.rollback }),
  /** @returns {Promise<ClusterHolds | null>} Null for a user who may not read them. */
  clusterHolds: () => get('holds'),
  /** @param {Ref | null} item Null for the whole cluster. @param {boolean} suspend */
  suspend: (item, suspend) => post('holds/suspend', { operator: item && ref(item), suspend }),
  /** @param {Ref | null} item Null for the whole cluster. @param {Upgrades} shown @param {Upgrades} wanted */
  setRules: (item, shown, wanted) => post('holds/rules', { operator: item && ref(item), shown, wanted }),
  /** @param {InstallSource} body @returns {Promise<Chart | null>} Null for a package that is a bundle. */
  describeChart: (body) => post('chart', body),
  /** @param {Ref} item @returns {Promise<Chart | null>} */
  installedChart: (item) => get('chart', ref(item)),
  /** @param {Ref} item @returns {Promise<StoredValues>} */
  values: (item) => get('values', ref(item)),
  /** @param {Ref} item @param {Json} shown The values that it had. @param {Json} values @returns {Promise<ValuesOutlook>} */
  previewValues: (item, shown, values) => post('values/preview', { ...ref(item), shown, values }),
  /** @param {Ref} item @param {Json} shown The values that it had. @param {Json} values */
  setValues: (item, shown, values) => post('values', { ...ref(item), shown, values }),
  /** @param {RemovalRequest} body @returns {Promise<Removal>} */
  previewUninstall: (body) => post('uninstall/preview', body),
  /** @param {RemovalRequest} body @param {string} shown The preview's fingerprint. @returns {Promise<Removal>} */
  uninstall: (body, shown) => post('uninstall', { ...body, shown }),
  /** @returns {Promise<RunningRemoval[]>} */
  runningRemovals: () => get('uninstall/running'),
  /** @param {Ref} item */
  stopRemoval: (item) => post('uninstall/stop', ref(item)),
  /** @returns {Promise<Catalog[]>} */
  catalogs: () => get('catalogs'),
  /** @param {NewCatalog} body */
  addCatalog: (body) => post('catalogs', body),
  /** @param {Ref} catalog @returns {Promise<CatalogUser[]>} */
  catalogUsers: (catalog) => get('catalogs/users', ref(catalog)),
  /** @param {Ref} catalog */
  removeCatalog: (catalog) => post('catalogs/remove', ref(catalog)),
  /** @param {string} text @returns {Promise<Json>} */
  parseYaml: async (text) => (await post('yaml/parse', { text })).value,
  /** @param {Json} value @returns {Promise<string>} */
  formatYaml: async (value) => (await post('yaml/format', { value })).text,
};

/** The one namespace in which the user has rights, or nothing if those reach further. */
export async function ownNamespace() {
  const { reach } = await api.context();
  return reach === 'cluster' ? '' : reach.namespace;
}
