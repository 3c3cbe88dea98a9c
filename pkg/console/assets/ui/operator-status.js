// How an installed operator is doing, and what waits for the user.
/** @import { Installed, Pending } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { words } from '../lib/format.js';
import { titleOf } from '../lib/operator.js';
import { confirmDialog } from './dialog.js';
import { notice } from './states.js';
import { badge, button, changeList, muted } from './widgets.js';

/** @param {Installed} item */
export function healthBadge({ ready, phase, cause, pending }) {
  const tone = ready ? 'good' : phase === 'Failed' ? 'bad' : cause && !pending ? 'warn' : 'info';
  return badge(tone, words(phase) || 'Unknown');
}

/** @param {Installed} item */
export function causeNotice({ cause, hint, phase, ready }) {
  const title = phase === 'Failed' ? 'Failed' : ready ? 'Needs attention' : 'Not ready yet';
  return (
    cause && notice(phase === 'Failed' ? 'bad' : 'warn', title, cause, hint && h('p', {}, h('b', {}, 'Hint: '), hint))
  );
}

/** @param {Pending} pending */
const planSummary = ({ plan, csvs, changes }) => [
  h('p', {}, `Plan ${plan} installs `, h('b', {}, csvs.join(', ')), '.'),
  changes.length ? h('div', {}, changeList(changes)) : muted('The plan lists no other changes.'),
];

/** @param {Installed} item @param {Pending} pending */
export function approveButton(item, pending, style = '') {
  const open = () =>
    confirmDialog({
      title: `Approve the plan for ${titleOf(item)}?`,
      body: planSummary(pending),
      verb: 'Approve',
      needs: {
        verb: 'patch',
        group: 'operators.coreos.com',
        resource: 'installplans',
        namespace: item.namespace,
        name: pending.plan,
      },
      action: () => api.approve(item.namespace, pending).then(() => `Approved ${pending.csvs.join(', ')}`),
    });
  return button('Approve…', open, `primary ${style}`);
}

/** @param {Installed} item @param {Pending} pending */
export function pendingCard(item, pending) {
  const title = h(
    'h2',
    {},
    item.version ? 'An upgrade is waiting for approval' : 'The install is waiting for approval',
  );
  return h(
    'section',
    { class: 'card stack accented' },
    h('div', { class: 'spread' }, title, approveButton(item, pending)),
    planSummary(pending),
  );
}
