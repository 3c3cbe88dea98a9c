// What the pages need to know about an installed operator and the APIs it provides.
/** @import { Access, Api, Installed, Json, PackageRef, Ref, Tile } from './types.js' */
import { api, ApiError, request, tolerate } from './api.js';
import { catalogKey } from './catalog.js';
import { isObject, parse } from './json.js';
import { CLUSTER_PACKAGES, CSVS, pathOf, read, resolveKind } from './k8s.js';
import { href, pick, ref, toQuery } from './route.js';

/** @param {Ref} wanted */
async function findInstalled(wanted) {
  const items = await api.installed(wanted.namespace);
  return items.find((item) => item.name === wanted.name && (!wanted.api || item.api === wanted.api));
}

/** @param {Ref} wanted */
export async function loadInstalled(wanted) {
  const item = await findInstalled(wanted);
  if (item) return item;
  throw new ApiError(404, { message: `${wanted.name} is not installed in namespace ${wanted.namespace}.` });
}

/** An install that names no catalog counts for every offer of its API. @param {Installed} item @param {Tile} tile */
export const isInstallOf = (item, tile) =>
  !item.chart &&
  item.package === tile.name &&
  item.api === tile.api &&
  (!item.catalog || catalogKey(item) === catalogKey(tile));

/** The package that an install follows. @param {Installed} item @returns {PackageRef} */
export const offerOf = (item) => ({
  name: item.package,
  catalog: item.catalog,
  catalogNamespace: item.catalogNamespace,
});

/** @param {{displayName: string, name: string}} item */
export const titleOf = (item) => item.displayName || item.name;

/** What stands for an install: a CSV that was applied by hand has no catalog. @param {Installed} item */
export const ownerKind = ({ api, catalog }) =>
  api === 'v1' ? 'ClusterExtension' : catalog ? 'Subscription' : 'ClusterServiceVersion';

/** Whether it follows a catalog, and so has a channel, a pin and upgrades. @param {Installed} item */
export const followsCatalog = (item) => ownerKind(item) !== 'ClusterServiceVersion';

/** The right to act on the object that stands for an install. @param {string} verb @param {Ref} item @returns {Access} */
export function accessTo(verb, { api, namespace, name }) {
  return api === 'v1'
    ? { verb, group: 'olm.operatorframework.io', resource: 'clusterextensions', name }
    : { verb, group: 'operators.coreos.com', resource: 'subscriptions', namespace, name };
}

/** The CSV, or null where there is none to read. @param {Installed} item @returns {Promise<Json>} */
export async function loadCsv(item) {
  return item.api === 'v0' && item.csv ? read(CSVS, item.namespace, item.csv).catch(tolerate(403, 404)) : null;
}

/**
 * An extension has no CSV on the cluster. Its catalog lists the examples of the newest bundle of each channel, so this
 * gives a CSV with those while it runs such a bundle, and otherwise null.
 * @param {Installed} item @returns {Promise<Json>}
 */
async function loadCatalogCsv(item) {
  if (item.isChart) return null;

  const path = pathOf(CLUSTER_PACKAGES, '', item.package) + toQuery({ catalog: item.catalog });
  const manifest = await request('GET', path).catch(tolerate(403, 404, 503));
  const head = manifest?.status.channels.find((/** @type {Json} */ channel) => channel.currentCSV === item.csv);

  return head ? { metadata: { annotations: head.currentCSVDesc.annotations }, spec: head.currentCSVDesc } : null;
}

/** The namespaces that an operator watches; none means all. @param {Json} csv @returns {string[]} */
export const watchedBy = (csv) =>
  (csv?.metadata.annotations?.['olm.targetNamespaces'] ?? '').split(',').filter(Boolean);

/** @param {Api} provided */
export const apiKey = (provided) => `${provided.kind}.${provided.group}`;

/** An API's description, unless it only repeats its name. @param {Api} provided */
export const aboutApi = ({ description, displayName, kind }) =>
  [displayName, kind].includes(description) ? '' : description;

/** The provided APIs, each kind once however many versions it has. @param {Api[]} provides */
export const distinctApis = (provides) => [
  ...new Map(provides.map((provided) => [apiKey(provided), provided])).values(),
];

/** A CSV's `alm-examples` of one kind. @param {Json} csv @param {Api} provided @returns {Json[]} */
export function examplesOf(csv, { kind, group }) {
  let examples;
  try {
    examples = [parse(csv?.metadata.annotations?.['alm-examples'] || '[]')].flat();
  } catch {
    return []; // Published CSVs do hold broken examples, and the form works without.
  }
  return examples.filter(
    (example) => isObject(example) && example.kind === kind && String(example.apiVersion).startsWith(`${group}/`),
  );
}

/**
 * Loads what the instance pages share, from their URL. If the operator provides several versions of the kind, this
 * takes one that has an example.
 * @param {URLSearchParams} params
 */
export async function loadProvided(params) {
  const item = await loadInstalled(pick(params, 'api', 'namespace', 'name'));
  const versions = item.provides.filter((provided) => apiKey(provided) === params.get('kind'));
  if (!versions.length) throw new ApiError(404, { message: `${titleOf(item)} provides no ${params.get('kind')}.` });
  const csv = await (item.api === 'v1' ? loadCatalogCsv(item) : loadCsv(item));
  const examples = examplesOf(csv, versions[0]);
  const provided =
    versions.find((candidate) => examples.some((one) => one.apiVersion.endsWith(`/${candidate.version}`))) ??
    versions[0];
  const kind = await resolveKind(provided);
  /** @type {Json[]} */
  const owned = [csv?.spec.customresourcedefinitions?.owned ?? [], csv?.spec.apiservicedefinitions?.owned ?? []].flat();
  const described = owned.filter((definition) => definition.kind === kind.kind);
  const description = described.find((definition) => definition.version === kind.version) ?? described[0] ?? {};
  return { item, csv, provided, kind, examples, description };
}

/** @param {string} page @param {Ref} item @param {Api} provided @param {Json} [instance] */
export function instanceHref(page, item, provided, instance) {
  const { name, namespace } = instance?.metadata ?? {};
  return href(page, { ...ref(item), kind: apiKey(provided), instance: name, in: namespace });
}

/** @param {Ref} item @param {Api} provided */
export const instancesHref = (item, provided) =>
  href('operator', { ...ref(item), tab: 'instances', kind: apiKey(provided) });
