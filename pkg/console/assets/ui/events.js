// The Events of an operator or an instance.
/** @import { Installed, Json } from '../lib/types.js' */
import { tolerate } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { age } from '../lib/format.js';
import { EVENTS, list, read, SUBSCRIPTIONS } from '../lib/k8s.js';
import { loadCsv } from '../lib/operator.js';
import { live } from './live.js';
import { empty } from './states.js';
import { badge, muted, table } from './widgets.js';

const MOST = 100;
// Events of a cluster-scoped object are kept here.
const CLUSTER_EVENTS = 'default';

/** @param {Json} event @returns {string} */
const timeOf = (event) =>
  event.series?.lastObservedTime ?? event.lastTimestamp ?? event.eventTime ?? event.metadata.creationTimestamp;

/** @param {Json[]} events */
function eventTable(events) {
  if (!events.length) return empty('No recent events', 'Kubernetes keeps events for an hour by default.');
  const newest = events.toSorted((a, b) => Date.parse(timeOf(b)) - Date.parse(timeOf(a))).slice(0, MOST);
  return table(
    ['Reason', 'Object', 'Message', 'Last seen'],
    newest.map((event) => [
      badge(event.type === 'Warning' ? 'warn' : 'plain', event.reason),
      [h('span', {}, event.involvedObject.name), muted(event.involvedObject.kind)],
      [event.message, event.count > 1 && muted(`${event.count} times`)],
      age(timeOf(event)),
    ]),
  );
}

/** @param {Installed} item */
async function eventsOfV0(item) {
  const [events, csv, subscription] = await Promise.all([
    list(EVENTS, item.namespace),
    loadCsv(item),
    read(SUBSCRIPTIONS, item.namespace, item.name).catch(tolerate(403, 404)),
  ]);
  const own = [item.name, item.csv, item.previous, item.pending?.plan, subscription?.status?.installPlanRef?.name];
  /** @type {Json[]} */
  const deployments = csv?.spec.install?.spec?.deployments ?? [];
  return events.filter(({ involvedObject: { kind, name = '' } }) =>
    ['Deployment', 'ReplicaSet', 'Pod'].includes(kind)
      ? deployments.some((deployment) => name === deployment.name || name.startsWith(`${deployment.name}-`))
      : own.includes(name),
  );
}

/** @param {Installed} item */
async function eventsOfV1(item) {
  const [extension, local] = await Promise.all([
    list(EVENTS, CLUSTER_EVENTS, `involvedObject.kind=ClusterExtension,involvedObject.name=${item.name}`),
    list(EVENTS, item.namespace, 'involvedObject.kind!=ClusterExtension'),
  ]);
  return [...extension, ...local.filter((event) => event.involvedObject.name?.startsWith(item.package))];
}

/** @param {AbortSignal} signal @param {Installed} item */
export const operatorEvents = (signal, item) =>
  live(signal, () => (item.api === 'v1' ? eventsOfV1(item) : eventsOfV0(item)), eventTable).node;

/** @param {AbortSignal} signal @param {Json} object */
export const objectEvents = (signal, { metadata }) =>
  live(
    signal,
    () => list(EVENTS, metadata.namespace ?? CLUSTER_EVENTS, `involvedObject.uid=${metadata.uid}`),
    eventTable,
  ).node;
