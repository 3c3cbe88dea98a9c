// One installed operator.
/** @import { Api, Installed, Page } from '../lib/types.js' */
import { catalogKey } from '../lib/catalog.js';
import { h } from '../lib/dom.js';
import { prose, sentence } from '../lib/format.js';
import {
  aboutApi,
  distinctApis,
  followsCatalog,
  instanceHref,
  instancesHref,
  loadInstalled,
  ownerKind,
  titleOf,
} from '../lib/operator.js';
import { href, pick, ref } from '../lib/route.js';
import { describeSignature } from '../lib/signature.js';
import { operatorEvents } from '../ui/events.js';
import { historyPanel } from '../ui/history.js';
import { icon } from '../ui/icons.js';
import { instancesPanel } from '../ui/instances.js';
import { livePage } from '../ui/live.js';
import { pendingCard } from '../ui/operator-approval.js';
import { holdNotice, holdsCard } from '../ui/operator-holds.js';
import { uninstallDialog } from '../ui/operator-removal.js';
import { causeNotice, statusBadge } from '../ui/operator-status.js';
import { rejectedNotice, rollbackDialog, upgradeDialog } from '../ui/operator-upgrade.js';
import { empty, notice } from '../ui/states.js';
import { tabs } from '../ui/tabs.js';
import { button, card, facts, installAvatar, linkButton, muted, pageHeader } from '../ui/widgets.js';

/** @param {Installed} item @param {Api} provided */
function apiCard(item, provided) {
  const create = {
    class: 'button small',
    href: instanceHref('editor', item, provided),
    'aria-label': `Create instance of ${provided.kind}`,
  };
  return h(
    'li',
    { class: 'card api' },
    h('h2', {}, h('a', { class: 'name', href: instancesHref(item, provided) }, provided.displayName || provided.kind)),
    muted(`${provided.group}/${provided.version}`),
    h('p', { class: 'summary' }, aboutApi(provided)),
    h('a', create, icon('plus'), 'Create instance'),
  );
}

/** @param {Installed} item */
function apisPanel(item) {
  const apis = distinctApis(item.provides);
  if (!apis.length)
    return empty(item.ready ? 'This operator provides no APIs' : 'Its APIs appear once it is installed');
  return h(
    'ul',
    { class: 'tiles' },
    apis.map((provided) => apiCard(item, provided)),
  );
}

/** @param {Installed} item @param {AbortSignal} signal */
function view(item, signal) {
  // An approval and a rejection are explained beside their buttons, and not by the hint of the command line.
  const hasOwnNotice = Boolean(item.pending) || item.rejected.length > 0;

  const details = facts([
    ['Version', item.version],
    ['Available', item.available],
    ['Upgrade', !hasOwnNotice && !item.held && item.outlook && prose(item.outlook)],
    ['Pinned to', item.pin],
    ['Channel', item.channel],
    ['Approval', followsCatalog(item) && (item.manual ? 'Manual' : 'Automatic')],
    ['Package', item.package],
    item.chart ? ['Repository', item.chart.repository] : ['Catalog', catalogKey(item)],
    ['Bundle', item.csv],
    ['Signature', describeSignature(item.verification)],
    ['Managed by', `${ownerKind(item)} ${item.name} (OLM ${item.api})`],
  ]);
  const panels = tabs(signal, [
    { id: 'apis', label: 'Provided APIs', render: () => apisPanel(item) },
    { id: 'instances', label: 'Instances', render: (shown) => instancesPanel(shown, item) },
    { id: 'history', label: 'History', render: (shown) => historyPanel(shown, item) },
    { id: 'events', label: 'Events', render: (shown) => operatorEvents(shown, item) },
  ]);
  return [
    pageHeader({
      trail: [['Installed', href('installed')]],
      picture: installAvatar(item),
      title: titleOf(item),
      subtitle: [statusBadge(item), ` ${item.version}`, item.namespace && ` in namespace ${item.namespace}`],
      actions: [
        item.isChart && linkButton('Values…', href('values', ref(item))),
        followsCatalog(item) && button('Upgrade…', () => upgradeDialog(item)),
        item.previous && button('Roll back…', () => rollbackDialog(item)),
        button('Uninstall…', () => uninstallDialog(item), 'risky'),
      ],
    }),
    item.activity && muted(sentence(item.activity)),
    (item.tone === 'bad' || !hasOwnNotice) && causeNotice(item),
    item.refusal && notice('warn', 'It cannot be rolled back', item.refusal),
    rejectedNotice(item),
    item.pending && pendingCard(item, item.pending),
    item.hold && holdNotice(item, item.hold),
    item.held && !item.hold && !item.rejected.length && notice('info', 'An upgrade is held back', item.held),
    h(
      'div',
      { class: 'columns' },
      panels,
      h('div', { class: 'stack' }, followsCatalog(item) && holdsCard(item), card('', details)),
    ),
  ];
}

/** @type {Page} */
export default async function operator(params, signal) {
  return livePage(signal, () => loadInstalled(pick(params, 'api', 'namespace', 'name')), view, { every: 2000 });
}
