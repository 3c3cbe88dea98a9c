// One package, as a channel offers it.
/** @import { Installed, Package, Page } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { externalLink, fill, h } from '../lib/dom.js';
import { markdown } from '../lib/markdown.js';
import { aboutApi, isInstallOf, titleOf } from '../lib/operator.js';
import { href, packageRef, pick, ref, remember } from '../lib/route.js';
import { upgradeGraph } from '../ui/graph.js';
import { field } from '../ui/inputs.js';
import { channelSelect, deprecationNotices } from '../ui/package-parts.js';
import { empty, errorNotice, notice, partialNotice } from '../ui/states.js';
import { tabs } from '../ui/tabs.js';
import { avatar, badge, card, facts, lines, linkButton, muted, pageHeader, table } from '../ui/widgets.js';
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
        installs.map((install) => install.csv),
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

/** @param {Package} pkg @param {Installed[]} installs @param {(channel: string) => unknown} choose @param {AbortSignal} signal */
function view(pkg, installs, choose, signal) {
  const { tile } = pkg;
  const places = installs.map((install) =>
    h(
      'p',
      {},
      h(
        'a',
        { href: href('operator', ref(install)) },
        `${install.version || install.name} in namespace ${install.namespace}`,
      ),
    ),
  );
  const sidebar = card(
    '',
    facts([
      ['Latest version', pkg.version],
      ['Package', tile.name],
      ['Catalog', tile.catalogDisplayName || tile.catalog],
      ['Capability level', capabilityMeter(tile.capabilities)],
      ['Install modes', pkg.installModes.join(', ')],
      ['Categories', tile.categories.join(', ')],
      ['Links', pkg.links.map((link) => h('div', {}, externalLink(link.url, link.name || link.url)))],
    ]),
  );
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
      picture: avatar(titleOf(tile), tile),
      title: titleOf(tile),
      subtitle: [pkg.version, tile.provider && `provided by ${tile.provider}`].filter(Boolean).join(' · '),
      actions: [
        field('Channel', channelSelect(pkg, choose)),
        linkButton('Install…', href('install', { ...packageRef(tile), channel: pkg.channel }), 'primary'),
      ],
    }),
    deprecationNotices(pkg, pkg.version),
    places.length > 0 && notice('good', 'Installed', places),
    partialNotice(pkg.partial),
    h('div', { class: 'columns' }, panels, sidebar),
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
  const installs = installed.filter((item) => isInstallOf(item, first.tile));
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
