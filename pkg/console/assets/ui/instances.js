// The instances of an operator's APIs.
/** @import { Api, Installed, Json } from '../lib/types.js' */
/** @import { Kind } from '../lib/k8s.js' */
import { hasStatus, request, tolerate } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { age, inWords } from '../lib/format.js';
import { list, pathOf, resolveKind } from '../lib/k8s.js';
import { apiKey, distinctApis, instanceHref, loadCsv, watchedBy } from '../lib/operator.js';
import { currentRoute, remember } from '../lib/route.js';
import { confirmDialog } from './dialog.js';
import { icon } from './icons.js';
import { field, select } from './inputs.js';
import { instanceBadge } from './instance-status.js';
import { live } from './live.js';
import { empty } from './states.js';
import { button, linkButton, muted, table } from './widgets.js';

/** @param {Kind} kind @param {Json} instance @param {() => void} [then] */
export function deleteDialog(kind, { metadata: { namespace, name, uid } }, then) {
  confirmDialog({
    title: `Delete ${kind.kind} ${name}?`,
    body: h('p', {}, 'The operator may delete everything that it made for this instance, data included.'),
    verb: 'Delete',
    danger: true,
    needs: { verb: 'delete', group: kind.group, resource: kind.plural, namespace, name },
    action: async () => {
      await request('DELETE', pathOf(kind, namespace, name), { preconditions: { uid } });
      then?.();
      return `Deleted ${name}`;
    },
  });
}

/** Lists in every namespace, or else, where that is forbidden, in those of the operator. @param {Installed} item @param {Kind} kind */
async function listInstances(item, kind) {
  try {
    return { instances: await list(kind), only: [] };
  } catch (error) {
    if (!hasStatus(error, 403) || !kind.namespaced) throw error;
    const watched = watchedBy(await loadCsv(item));
    const candidates = watched.length ? watched : [item.namespace];
    const lists = await Promise.all(candidates.map((namespace) => list(kind, namespace).catch(tolerate(403))));

    const only = candidates.filter((_, at) => lists[at]);
    if (!only.length) throw error;
    return { instances: lists.flatMap((instances) => instances ?? []), only };
  }
}

/** @param {AbortSignal} signal @param {Installed} item @param {Api} provided */
function instanceTable(signal, item, provided) {
  /** @type {Kind} */
  let kind;
  /** @param {Json} instance */
  const row = (instance) => [
    h('a', { class: 'name', href: instanceHref('instance', item, provided, instance) }, instance.metadata.name),
    instance.metadata.namespace ?? 'Cluster-wide',
    instanceBadge(instance),
    age(instance.metadata.creationTimestamp),
    [
      linkButton('Edit', instanceHref('editor', item, provided, instance), 'small'),
      button('Delete…', () => deleteDialog(kind, instance), 'small', `Delete ${instance.metadata.name}`),
    ],
  ];
  return live(
    signal,
    async () => listInstances(item, (kind ??= await resolveKind(provided))),
    ({ instances, only }) => [
      only.length > 0 && muted(`Your rights do not reach all namespaces, so this shows only ${inWords(only)}.`),
      instances.length
        ? table(['Name', 'Namespace', 'Status', 'Created', ''], instances.map(row))
        : empty(`No ${provided.kind} yet`, 'Create one, and the operator takes it from there.'),
    ],
  ).node;
}

/** @param {AbortSignal} signal @param {Installed} item */
export function instancesPanel(signal, item) {
  const apis = distinctApis(item.provides);
  if (!apis.length) return empty('This operator provides no APIs');
  const action = h('div');
  const content = h('div');
  let showing = new AbortController();
  /** @param {string | null} key */
  const show = (key) => {
    showing.abort();
    showing = new AbortController();
    const provided = apis.find((candidate) => apiKey(candidate) === key) ?? apis[0];
    fill(
      action,
      linkButton([icon('plus'), `Create ${provided.kind}`], instanceHref('editor', item, provided), 'primary'),
    );
    fill(content, instanceTable(AbortSignal.any([signal, showing.signal]), item, provided));
  };
  const chosen = currentRoute().params.get('kind') ?? '';
  const kinds = select(
    apis.map((choice) => [apiKey(choice), choice.kind]),
    chosen,
    (kind) => {
      remember({ kind });
      show(kind);
    },
  );
  show(chosen);
  return [h('div', { class: 'spread toolbar' }, field('Kind', kinds), action), content];
}
