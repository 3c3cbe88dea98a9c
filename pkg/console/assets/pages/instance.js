// One instance of a provided API.
/** @import { Child, Json, Page } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { externalLink, h } from '../lib/dom.js';
import { age, words } from '../lib/format.js';
import { getAt, isObject, splitPath, stringify } from '../lib/json.js';
import { read } from '../lib/k8s.js';
import { instanceHref, instancesHref, loadProvided, titleOf } from '../lib/operator.js';
import { go, href, pick } from '../lib/route.js';
import { objectEvents } from '../ui/events.js';
import { conditionsOf, instanceBadge } from '../ui/instance-status.js';
import { deleteDialog } from '../ui/instances.js';
import { livePage } from '../ui/live.js';
import { tabs } from '../ui/tabs.js';
import { button, card, codeBlock, facts, linkButton, muted, pageHeader, table } from '../ui/widgets.js';

/** @param {Json} value @param {string[]} hints @returns {Child} */
function valueView(value, hints) {
  if (value === undefined || value === null) return '';
  if (hints.some((hint) => hint.endsWith(':password'))) return '••••••••';
  if (hints.some((hint) => hint.endsWith(':link'))) return externalLink(String(value), String(value));
  return typeof value === 'object' ? h('code', {}, stringify(value)) : String(value);
}

/** The described fields of a spec or status, then its other plain ones. @param {Json} part @param {Json[]} descriptors */
function partFacts(part, descriptors = []) {
  const described = new Set(descriptors.map((descriptor) => descriptor.path));
  const others = Object.keys(isObject(part) ? part : {})
    .filter((path) => typeof part[path] !== 'object' && !described.has(path))
    .map((path) => ({ path }));

  /** @type {[string, Child][]} */
  const pairs = [];
  for (const descriptor of [...descriptors, ...others]) {
    /** @type {string[]} */
    const hints = descriptor['x-descriptors'] ?? [];
    if (descriptor.path === 'conditions' || hints.some((hint) => hint.endsWith(':hidden'))) continue;

    const label = descriptor.displayName || words(descriptor.path);
    pairs.push([label, valueView(getAt(part, splitPath(descriptor.path)), hints)]);
  }
  return pairs.some(([, value]) => value) && facts(pairs);
}

/** @param {Json} instance @param {Json} description */
function overview(instance, description) {
  const conditions = conditionsOf(instance).map((condition) => [
    h('b', {}, condition.type),
    condition.status,
    [condition.message, condition.reason && muted(condition.reason)],
    age(condition.lastTransitionTime),
  ]);
  const noStatus = instance.status ? 'See the YAML for its status.' : 'The operator has reported nothing yet.';
  return [
    card('Spec', partFacts(instance.spec, description.specDescriptors) || muted('See the YAML for its settings.')),
    card(
      'Status',
      partFacts(instance.status, description.statusDescriptors) || (!conditions.length && muted(noStatus)),
      conditions.length > 0 && table(['Condition', 'Status', 'Message', 'Changed'], conditions),
    ),
  ];
}

/** @type {Page} */
export default async function instancePage(params, signal) {
  const { item, provided, kind, description } = await loadProvided(params);
  const wanted = pick(params, 'in', 'instance');
  const back = instancesHref(item, provided);

  async function load() {
    const instance = await read(kind, wanted.in, wanted.instance);
    delete instance.metadata.managedFields;
    return { instance, yaml: await api.formatYaml(instance) };
  }

  return livePage(signal, load, ({ instance, yaml }, drawn) => {
    const { name, namespace, creationTimestamp, labels = {} } = instance.metadata;
    const details = facts([
      ['Kind', kind.kind],
      ['API version', instance.apiVersion],
      ['Namespace', namespace],
      ['Created', age(creationTimestamp)],
      ['Labels', Object.entries(labels).map(([key, value]) => h('div', {}, `${key}=${value}`))],
    ]);
    const panels = tabs(drawn, [
      { id: 'overview', label: 'Overview', render: () => overview(instance, description) },
      { id: 'yaml', label: 'YAML', render: () => codeBlock(yaml) },
      { id: 'events', label: 'Events', render: (shown) => objectEvents(shown, instance) },
    ]);
    return [
      pageHeader({
        trail: [
          ['Installed', href('installed')],
          [titleOf(item), back],
        ],
        title: name,
        subtitle: [instanceBadge(instance), ` ${kind.kind}`],
        actions: [
          linkButton('Edit', instanceHref('editor', item, provided, instance)),
          button('Delete…', () => deleteDialog(kind, instance, () => go(back)), 'risky'),
        ],
      }),
      h('div', { class: 'columns' }, panels, card('', details)),
    ];
  });
}
