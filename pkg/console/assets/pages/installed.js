// Every installed operator.
/** @import { Installed, Page } from '../lib/types.js' */
import { api, ownNamespace } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { inWords, prose } from '../lib/format.js';
import { names, NAMESPACES } from '../lib/k8s.js';
import { titleOf } from '../lib/operator.js';
import { href, ref, remember } from '../lib/route.js';
import { clusterHolds } from '../ui/cluster-holds.js';
import { field, suggest, textInput } from '../ui/inputs.js';
import { live, refreshAll } from '../ui/live.js';
import { approveButton } from '../ui/operator-approval.js';
import { runningRemovals } from '../ui/operator-removal.js';
import { statusBadge } from '../ui/operator-status.js';
import { empty } from '../ui/states.js';
import { badge, installAvatar, linkButton, muted, pageHeader, table } from '../ui/widgets.js';

/** @param {Installed} item */
function upgradeCell(item) {
  const { pending, rejected, hold, held, available, outlook } = item;
  if (pending) return [item.version && badge('warn', 'Awaiting approval'), muted(inWords(pending.csvs))];
  if (hold)
    return [badge('plain', `${hold.bundle.version} held`), h('p', { class: 'muted summary' }, prose(hold.message))];
  if (rejected.length && !available) return [badge('warn', 'Rejected'), muted(inWords(rejected))];
  if (held) return [badge('plain', 'Held back'), h('p', { class: 'muted summary' }, prose(held))];
  return [available && badge('info', `${available} available`), outlook && muted(prose(outlook))];
}

/** @param {Installed} item */
function row(item) {
  const name = h('a', { class: 'name', href: href('operator', ref(item)) }, titleOf(item));
  const detail = item.cause || item.activity;

  return [
    h(
      'div',
      { class: 'heading install' },
      installAvatar(item),
      h('div', {}, name, muted(`${item.package} · OLM ${item.api}`)),
    ),
    item.namespace,
    [item.version, muted([item.channel, item.pin && `pinned to ${item.pin}`].filter(Boolean).join(', '))],
    [
      statusBadge(item),
      item.suspended && muted('Upgrades are suspended'),
      !item.pending && detail && h('p', { class: 'muted summary' }, prose(detail)),
    ],
    upgradeCell(item),
    item.pending && approveButton(item, item.pending, 'small'),
  ];
}

/** @type {Page} */
export default async function installed(params, signal) {
  const own = await ownNamespace();
  let namespace = params.get('namespace') ?? '';
  const onchange = () => {
    namespace = input.value.trim();
    remember({ namespace });
    refreshAll();
  };
  const input = suggest(textInput({ value: namespace, placeholder: own || 'All namespaces', onchange }), () =>
    names(NAMESPACES),
  );
  const { node } = live(
    signal,
    async () => ({ namespace, items: await api.installed(namespace) }),
    ({ items }) =>
      items.length
        ? table(['Operator', 'Namespace', 'Version', 'Status', 'Upgrade', ''], items.map(row))
        : empty(
            namespace || own ? `No operators in ${namespace || own}` : 'No operators installed',
            'Operators that you install appear here, with their status and upgrades.',
            linkButton('Browse the hub', href('hub'), 'primary'),
          ),
  );
  return [
    pageHeader({
      title: 'Installed operators',
      subtitle: 'Their status, versions and upgrades.',
      actions: field('Namespace', input),
    }),
    runningRemovals(signal),
    await clusterHolds(signal),
    node,
  ];
}
