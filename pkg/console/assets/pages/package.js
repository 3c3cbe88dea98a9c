// One package, as a channel offers it.
/** @import { Installed, Package, Page } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { catalogKey } from '../lib/catalog.js';
import { externalLink, fill, h } from '../lib/dom.js';
import { day } from '../lib/format.js';
import { markdown } from '../lib/markdown.js';
import { aboutApi, titleOf } from '../lib/operator.js';
import { href, packageRef, pick, ref, remember } from '../lib/route.js';
import { describeSignature } from '../lib/signature.js';
import { upgradeGraph } from '../ui/graph.js';
import { field } from '../ui/inputs.js';
import { statusBadge } from '../ui/operator-status.js';
import { channelSelect, deprecationNotices } from '../ui/package-parts.js';
import { empty, errorNotice, partialNotice } from '../ui/states.js';
import { tabs } from '../ui/tabs.js';
import { badge, card, facts, lines, linkButton, muted, pageHeader, table, tileAvatar } from '../ui/widgets.js';
import { CAPABILITIES, levelOf } from './hub-filter.js';

/** @param {Package} pkg @param {Installed[]} installs */
function versionsPanel({ channels, channel: name, tile }, installs) {
  const channel = channels.find((candidate) => candidate.name === name);
  if (!channel) return empty('This package has no versions');

  const entries = channels.flatMap((listed) => listed.entries);
  const versionOf = (/** @type {string} */ csv) => entries.find((entry) => entry.name === csv)?.version ?? csv;
  const versionRows = channel.entries.map((entry) => [
    [
      h('b', {}, entry.version || entry.name),
      entry.deprecated && [' ', badge('warn', 'Deprecated'), muted(entry.deprecated)],
    ],
    entry.replaces && versionOf(entry.replaces),
    [entry.skips?.map(versionOf).join(', '), entry.skipRange && h('p', {}, h('code', {}, entry.skipRange))],
  ]);
  const channelRows = channels.map((listed) => [
    [
      h('b', {}, listed.name),
      ' ',
      listed.name === tile.defaultChannel && badge('plain', 'Default'),
      listed.deprecated && [' ', badge('warn', 'Deprecated')],
    ],
    versionOf(listed.head),
    listed.entries.length,
  ]);
  return [
    card(
      `Upgrade graph of ${name}`,
      upgradeGraph(
        channel,
        installs.filter((install) => install.runs).map((install) => install.csv),
      ),
    ),
    table(['Version', 'Replaces', 'Skips'], versionRows),
    table(['Channel', 'Latest', 'Versions'], channelRows),
  ];
}

/** @param {Package} pkg */
function apisPanel({ provides, requires }) {
  const rows = provides.map((provided) => [
    [h('b', {}, provided.displayName || provided.kind), aboutApi(provided) && muted(aboutApi(provided))],
    [provided.kind, muted(`${provided.group}/${provided.version}`)],
  ]);
  return [
    rows.length ? table(['Provided API', 'Kind'], rows) : card('Provided APIs', muted('It provides none.')),
    card('Dependencies', requires.length ? lines(requires) : muted('It needs no other operator.')),
  ];
}

/** @param {Package} pkg */
function rightsPanel({ rights, partial }) {
  /** @param {string} title @param {string} scope */
  const section = (title, scope) => {
    const texts = rights.filter((right) => right.scope === scope).map((right) => right.text);
    return card(
      title,
      texts.length ? lines(texts) : muted(partial.length ? 'None that is known.' : 'It asks for none.'),
    );
  };
  return [section('Cluster-wide rights', 'cluster'), section('Rights in the namespaces it watches', 'namespace')];
}

/** @param {string} capability */
function capabilityMeter(capability) {
  const level = levelOf(capability);
  const bars = CAPABILITIES.map((_, at) => h('span', { class: at < level && 'on' }));
  return (
    capability && [
      capability,
      level > 0 && h('span', { class: 'meter', role: 'img', 'aria-label': `Level ${level} of 5` }, bars),
    ]
  );
}

/** @param {Installed} install */
function installLine(install) {
  const place = `${install.version || install.name} in namespace ${install.namespace}`;
  const origin = install.catalog && h('span', { class: 'muted' }, ` from ${catalogKey(install)}`);

  return h(
    'p',
    {},
    statusBadge(install),
    ' ',
    h('a', { class: 'alone', href: href('operator', ref(install)) }, place),
    origin,
  );
}

/** A link on a line of its own. @param {string} address @param {string} label */
function linkLine(address, label) {
  const link = externalLink(address, label);
  link.classList.add('alone');
  return h('div', {}, link);
}

/** Only an address becomes a link, so that a catalog cannot add recipients or text to the mail. @param {{name: string, email: string}} maintainer */
function maintainerLine({ name, email }) {
  return /^[\w.+-]+@[\w.-]+$/.test(email) ? linkLine(`mailto:${email}`, name || email) : h('div', {}, name || email);
}

/** @param {Package} pkg */
function sidebar(pkg) {
  const { tile, version, createdAt, installModes, image, maintainers, links, repository } = pkg;
  const isLinked = links.some((link) => link.url === repository);
  const allLinks = repository && !isLinked ? [...links, { name: 'Repository', url: repository }] : links;
  const catalogKind = tile.api === 'v1' ? 'ClusterCatalog' : 'CatalogSource';

  return card(
    '',
    facts([
      ['Latest version', version],
      ['Published', day(createdAt)],
      ['Package', tile.name],
      ['Catalog', [tile.catalogDisplayName || tile.catalog, muted(`${catalogKind} ${catalogKey(tile)}`)]],
      ['Catalog signature', describeSignature(pkg.catalogVerification)],
      ['Bundle signature', pkg.refusal ? 'Refused' : describeSignature(pkg.verification)],
      ['Capability level', capabilityMeter(tile.capabilities)],
      ['Install modes', installModes.join(', ')],
      ['Categories', tile.categories.join(', ')],
      ['Image', image && h('code', {}, image)],
      ['Maintainers', maintainers.map(maintainerLine)],
      ['Links', allLinks.map((link) => linkLine(link.url, link.name || link.url))],
    ]),
  );
}

/** @param {Package} pkg @param {Installed[]} installs @param {(channel: string) => unknown} choose @param {AbortSignal} signal */
function view(pkg, installs, choose, signal) {
  const { tile } = pkg;
  const panels = tabs(signal, [
    {
      id: 'overview',
      label: 'Overview',
      render: () =>
        pkg.description.trim() ? card('', markdown(pkg.description)) : empty('No description', tile.summary),
    },
    { id: 'versions', label: 'Versions', render: () => versionsPanel(pkg, installs) },
    { id: 'apis', label: 'APIs and dependencies', render: () => apisPanel(pkg) },
    { id: 'rights', label: 'Rights', render: () => rightsPanel(pkg) },
  ]);
  return [
    pageHeader({
      trail: [['Hub', href('hub')]],
      picture: tileAvatar(tile),
      title: titleOf(tile),
      subtitle: [pkg.version, tile.provider && `provided by ${tile.provider}`].filter(Boolean).join(' · '),
      actions: [
        field('Channel', channelSelect(pkg, choose)),
        linkButton('Install…', href('install', { ...packageRef(tile), channel: pkg.channel }), 'primary'),
      ],
    }),
    deprecationNotices(pkg, pkg.version),
    installs.length > 0 && card('On this cluster', h('div', {}, installs.map(installLine))),
    partialNotice(pkg.partial),
    h('div', { class: 'columns' }, panels, sidebar(pkg)),
  ];
}

/** @type {Page} */
export default async function packagePage(params, signal) {
  const wanted = pick(params, 'name', 'catalog', 'catalogNamespace');
  // One who may not list installs can still read about a package.
  const [first, installed] = await Promise.all([
    api.package(wanted, params.get('channel') ?? ''),
    api.installed().catch(() => []),
  ]);
  // An install from another catalog matters here too, since it may stand in the way of this one.
  const installs = installed.filter((item) => item.package === first.tile.name);
  const root = h('div', { class: 'stack' }, view(first, installs, choose, signal));
  let turn = 0;
  let shown = first;

  /** @param {string} channel */
  async function choose(channel) {
    const mine = ++turn;
    const outcome = await api.package(wanted, channel).then(
      (pkg) => ({ pkg, error: null }),
      (error) => ({ pkg: shown, error }),
    );
    if (mine !== turn || signal.aborted) return;
    shown = outcome.pkg;
    remember({ channel: shown.channel });
    fill(root, outcome.error && errorNotice(outcome.error), view(shown, installs, choose, signal));
    root.querySelector('select')?.focus({ preventScroll: true });
  }
  return root;
}
