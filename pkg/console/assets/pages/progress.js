// An install, followed until it succeeds.
/** @import { Installed, Page } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { forgetConfirmed, isConfirmed } from '../lib/confirmed.js';
import { h } from '../lib/dom.js';
import { distinctApis, instanceHref, loadInstalled, titleOf } from '../lib/operator.js';
import { href, pick, ref } from '../lib/route.js';
import { icon } from '../ui/icons.js';
import { livePage } from '../ui/live.js';
import { causeNotice, pendingCard } from '../ui/operator-status.js';
import { spinner } from '../ui/states.js';
import { card, installAvatar, linkButton, muted, pageHeader } from '../ui/widgets.js';

const STEPS = [
  ['Resolving', 'Choosing versions and dependencies'],
  ['Applying the plan', 'Creating CRDs and rights'],
  ['Starting', 'Waiting for the operator’s pods'],
  ['Succeeded', 'The operator is running'],
];

/** @param {Installed} item */
function stepOf({ ready, phase, csv, pending }) {
  if (ready) return STEPS.length;
  if (['Installing', 'InstallReady', 'Succeeded'].includes(phase) || (phase === 'Failed' && csv)) return 2;
  return pending || csv || phase === 'Pending' ? 1 : 0;
}

/** @param {Installed} item */
function steps(item) {
  const current = stepOf(item);
  const failed = item.phase === 'Failed';
  const rows = STEPS.map(([title, text], at) => {
    const state = at < current ? 'good' : at > current ? 'plain' : failed ? 'bad' : 'active';
    const mark = state === 'active' ? spinner() : icon(state);
    return h(
      'li',
      { class: state, 'aria-current': at === current && 'step' },
      mark,
      h('div', {}, h('b', {}, title), muted(text)),
    );
  });
  return h('ol', { class: 'steps' }, rows);
}

/** @param {Installed} item */
function view(item) {
  const title = titleOf(item);
  const apis = distinctApis(item.provides);
  const next =
    item.ready && apis.length === 1 && linkButton(`Create ${apis[0].kind}`, instanceHref('editor', item, apis[0]));
  return [
    pageHeader({
      trail: [['Installed', href('installed')]],
      picture: installAvatar(item),
      title: item.ready
        ? `${title} is installed`
        : item.phase === 'Failed'
          ? `${title} did not install`
          : `Installing ${title}`,
      subtitle: [item.version, item.channel && `channel ${item.channel}`, `namespace ${item.namespace}`]
        .filter(Boolean)
        .join(' · '),
    }),
    item.pending && pendingCard(item, item.pending),
    card(
      '',
      steps(item),
      !item.ready && !item.pending && causeNotice(item),
      h(
        'div',
        { class: 'actions' },
        next,
        linkButton('View operator', href('operator', ref(item)), item.ready ? 'primary' : ''),
      ),
    ),
  ];
}

/** @type {Page} */
export default async function progress(params, signal) {
  const { namespace, name } = pick(params, 'namespace', 'name');
  const announcement = h('p', { class: 'unseen', role: 'status' });
  let approved = '';

  // The user has just confirmed the first plan, in the preview. A plan that holds anything else waits for them.
  async function load() {
    const item = await loadInstalled({ api: '', namespace, name });
    const { pending } = item;
    if (pending && isConfirmed(namespace, name, pending.csvs)) {
      forgetConfirmed(namespace, name);
      // If this is refused, the plan stays on the page, and its Approve button says why.
      approved = await api.approve(namespace, pending).then(
        () => pending.plan,
        () => '',
      );
    }
    if (item.ready) forgetConfirmed(namespace, name);
    if (announcement.textContent !== `Phase: ${item.phase}`) announcement.textContent = `Phase: ${item.phase}`;
    return pending?.plan === approved ? { ...item, pending: null, phase: 'Pending', cause: '' } : item;
  }
  return h('div', { class: 'slim' }, await livePage(signal, load, view, { every: 700 }), announcement);
}
