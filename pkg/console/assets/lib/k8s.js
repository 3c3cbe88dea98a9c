// Requests to the Kubernetes API, which the server passes on with the user's credentials.
/** @import { Access, Api, Json } from './types.js' */
import { ApiError, request, tolerate } from './api.js';

/** @typedef {{group: string, version: string, plural: string, namespaced: boolean}} Resource */
/** @typedef {Resource & {kind: string, schema: Json}} Kind The schema is null where it cannot be read. */

/** @param {string} group @param {string} version @param {string} plural @returns {Resource} */
export const resource = (group, version, plural, namespaced = true) => ({ group, version, plural, namespaced });

export const NAMESPACES = resource('', 'v1', 'namespaces', false);
export const EVENTS = resource('', 'v1', 'events');
export const CSVS = resource('operators.coreos.com', 'v1alpha1', 'clusterserviceversions');
export const SUBSCRIPTIONS = resource('operators.coreos.com', 'v1alpha1', 'subscriptions');
export const CLUSTER_PACKAGES = resource('packages.operators.coreos.com', 'v1', 'clusterpackagemanifests', false);
const CRDS = resource('apiextensions.k8s.io', 'v1', 'customresourcedefinitions', false);
const REVIEWS = resource('authorization.k8s.io', 'v1', 'selfsubjectaccessreviews', false);

/** @param {Resource} type */
export function pathOf({ group, version, plural, namespaced }, namespace = '', name = '') {
  const scope = namespaced && namespace ? ['namespaces', namespace] : [];
  const parts = [group ? 'apis' : 'api', group, version, ...scope, plural, name].filter(Boolean);
  // Names come from catalogs and URLs, and must not lead to another path.
  if (parts.some((part) => /^\.\.?$|[/%]/.test(part))) throw new Error(`${parts.join('/')} is not a valid name.`);
  return `/k8s/${parts.map(encodeURIComponent).join('/')}`;
}

/** @param {Resource} type @param {string} namespace @param {string} name @returns {Promise<Json>} */
export const read = async (type, namespace, name) => request('GET', pathOf(type, namespace, name));

/** @param {Resource} type @returns {Promise<Json[]>} */
export async function list(type, namespace = '', fieldSelector = '') {
  return (await request('GET', `${pathOf(type, namespace)}?${new URLSearchParams({ fieldSelector })}`)).items;
}

/** Names to suggest; none if they cannot be listed. @param {Resource} type @returns {Promise<string[]>} */
export async function names(type, namespace = '') {
  const Accept = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';
  try {
    const { items } = await request('GET', `${pathOf(type, namespace)}?limit=500`, undefined, { Accept });
    return items.map((/** @type {Json} */ item) => item.metadata.name);
  } catch {
    return [];
  }
}

/** Whether RBAC allows something. In doubt it says yes, and the request itself decides. @param {Access} access */
export async function allowed(access) {
  const review = {
    apiVersion: 'authorization.k8s.io/v1',
    kind: 'SelfSubjectAccessReview',
    spec: { resourceAttributes: access },
  };
  return request('POST', pathOf(REVIEWS), review).then(
    (answer) => Boolean(answer.status.allowed),
    () => true,
  );
}

/** A kind's schema from the OpenAPI document, which every user may read. Null if it is not there. @param {Api} api */
async function publishedSchema({ group, version, kind }) {
  const path = pathOf(resource(group, version, '')).replace('/k8s/', '/k8s/openapi/v3/');
  const document = await request('GET', path).catch(tolerate(403, 404, 503));

  const isWanted = (/** @type {Json} */ gvk) => gvk.group === group && gvk.kind === kind;
  /** @type {Json[]} */
  const schemas = Object.values(document?.components?.schemas ?? {});
  const schema = schemas.find((candidate) => candidate['x-kubernetes-group-version-kind']?.some(isWanted));

  // An aggregated API refers to other schemas, which the form does not follow.
  const spec = schema?.properties?.spec;
  return schema && !spec?.allOf && !spec?.$ref ? schema : null;
}

/** Finds a provided API by its CRD, or by discovery for one who cannot read that. @param {Api} api @returns {Promise<Kind>} */
export async function resolveKind(api) {
  const { name, group, version, kind } = api;
  const crd = name && (await read(CRDS, '', name).catch(tolerate(403, 404)));
  if (crd) {
    /** @type {Json[]} */
    const served = crd.spec.versions.filter((/** @type {Json} */ candidate) => candidate.served);
    const chosen =
      served.find((candidate) => candidate.name === version) ??
      served.find((candidate) => candidate.storage) ??
      served[0];
    const type = resource(crd.spec.group, chosen?.name ?? version, crd.spec.names.plural, crd.spec.scope !== 'Cluster');
    return { ...type, kind, schema: chosen?.schema?.openAPIV3Schema ?? null };
  }
  const discovery = await request('GET', pathOf(resource(group, version, ''))).catch(tolerate(404));
  const found = discovery?.resources.find(
    (/** @type {Json} */ resource) => resource.kind === kind && !resource.name.includes('/'),
  );
  if (!found) throw new ApiError(404, { message: `The cluster does not serve ${kind} in ${group}/${version}.` });
  return { ...resource(group, version, found.name, found.namespaced), kind, schema: await publishedSchema(api) };
}
