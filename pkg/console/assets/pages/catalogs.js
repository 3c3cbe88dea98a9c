// The catalogs, with their status and age.
/** @import { Access, Catalog, CatalogUser, Page, Ref } from '../lib/types.js' */
import { api, ownNamespace } from '../lib/api.js';
import { catalogKey } from '../lib/catalog.js';
import { fill, h } from '../lib/dom.js';
import { age, count } from '../lib/format.js';
import { names, NAMESPACES } from '../lib/k8s.js';
import { titleOf } from '../lib/operator.js';
import { href } from '../lib/route.js';
import { confirmDialog } from '../ui/dialog.js';
import { icon } from '../ui/icons.js';
import { field, radios, suggest, textInput } from '../ui/inputs.js';
import { live } from '../ui/live.js';
import { statusBadge } from '../ui/operator-status.js';
import { empty, errorNotice, loading, notice } from '../ui/states.js';
import { button, muted, pageHeader, table } from '../ui/widgets.js';

const KINDS = [
  { value: 'v0', label: 'CatalogSource', help: 'Its packages are installed with Subscriptions (OLM v0).' },
  { value: 'v1', label: 'ClusterCatalog', help: 'Its packages are installed as ClusterExtensions (OLM v1).' },
];

/** @param {Ref} catalog */
const keyOf = ({ namespace, name }) => catalogKey({ catalog: name, catalogNamespace: namespace });

/** @param {Catalog[]} existing @param {string} ownNamespace Set for a user who has rights in one namespace only. */
function addDialog(existing, ownNamespace) {
  // A cluster that has only ClusterCatalogs most likely wants another.
  let kind = existing.length > 0 && existing.every((catalog) => catalog.api === 'v1') ? 'v1' : 'v0';

  const name = textInput({ required: true, pattern: '[a-z0-9]([a-z0-9.\\-]*[a-z0-9])?' });
  const image = textInput({ required: true, placeholder: 'quay.io/operatorhubio/catalog:latest' });
  const displayName = textInput();
  const namespace = suggest(textInput({ value: ownNamespace, placeholder: 'The whole cluster' }), () =>
    names(NAMESPACES),
  );
  const sourceFields = h(
    'div',
    { class: 'stack', hidden: kind === 'v1' },
    field('Display name', displayName, 'Optional.'),
    field('Namespace', namespace, 'Optional. A catalog in a namespace serves only that namespace.'),
  );
  const kinds = radios('Kind', KINDS, kind, (chosen) => {
    kind = chosen;
    sourceFields.hidden = kind === 'v1';
  });

  confirmDialog({
    title: 'Add a catalog',
    body: [
      field('Name', name, 'Lower-case letters, digits, hyphens and dots.'),
      field('Image', image),
      kinds,
      sourceFields,
    ],
    verb: 'Add',
    action: async () => {
      const ofSource = (/** @type {HTMLInputElement} */ input) => (kind === 'v0' ? input.value.trim() : '');
      await api.addCatalog({
        api: kind,
        name: name.value,
        image: image.value.trim(),
        displayName: ofSource(displayName),
        namespace: ofSource(namespace),
      });
      return `Added catalog ${name.value}`;
    },
  });
}

/** @param {CatalogUser[]} users */
function usersNotice(users) {
  if (!users.length) return h('p', {}, 'No operator that you can see came from it.');

  const fate = users.length === 1 ? 'It keeps running, and gets' : 'They keep running, and get';
  const places = users.map((user) => h('li', {}, `${user.package} in namespace ${user.namespace}`));
  return notice(
    'warn',
    `${count(users.length, 'operator')} came from it`,
    `${fate} no more upgrades from it.`,
    h('ul', {}, places),
  );
}

/** @param {Catalog} catalog */
function removeDialog(catalog) {
  const { name, namespace } = catalog;
  /** @type {Access} */
  const needs =
    catalog.api === 'v1'
      ? { verb: 'delete', group: 'olm.operatorframework.io', resource: 'clustercatalogs', name }
      : { verb: 'delete', group: 'operators.coreos.com', resource: 'catalogsources', namespace, name };
  const users = h('div', {}, loading());

  const { setReady } = confirmDialog({
    title: `Remove catalog ${keyOf(catalog)}?`,
    body: users,
    verb: 'Remove',
    danger: true,
    needs,
    action: () => api.removeCatalog(catalog).then(() => `Removed catalog ${keyOf(catalog)}`),
  });

  setReady(false);
  api
    .catalogUsers(catalog)
    .then(usersNotice, errorNotice)
    .then((content) => {
      fill(users, content);
      setReady(true);
    });
}

/** @param {Catalog} catalog */
function row(catalog) {
  const { message } = catalog;
  return [
    [
      h('a', { class: 'name', href: href('hub', { catalog: keyOf(catalog) }) }, titleOf(catalog)),
      muted(`${keyOf(catalog)} · OLM ${catalog.api}`),
    ],
    catalog.source ? h('code', {}, catalog.source) : !catalog.removable && muted('Offered to all namespaces'),
    [
      statusBadge(catalog),
      message && h('p', { class: 'muted', title: message }, message.replace(/(sha256:\w{12})\w{52}/g, '$1…')),
    ],
    age(catalog.created),
    catalog.removable && button('Remove…', () => removeDialog(catalog), 'small', `Remove ${keyOf(catalog)}`),
  ];
}

/** @type {Page} */
export default async function catalogs(_, signal) {
  const own = await ownNamespace();
  /** @type {Catalog[]} */
  let existing = [];
  const load = async () => (existing = await api.catalogs());

  const render = (/** @type {Catalog[]} */ items) =>
    items.length
      ? table(['Catalog', 'Source', 'Status', 'Added', ''], items.map(row))
      : empty('No catalogs', 'A catalog is an image that lists operators. Add one to fill the hub.');
  return [
    pageHeader({
      title: 'Catalogs',
      subtitle: 'Where the hub’s packages come from.',
      actions: button([icon('plus'), 'Add catalog'], () => addDialog(existing, own), 'primary'),
    }),
    live(signal, load, render, { every: 2000 }).node,
  ];
}
