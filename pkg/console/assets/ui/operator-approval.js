// An install or an upgrade that waits for the user's approval.
/** @import { Access, Installed, Pending } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { inWords } from '../lib/format.js';
import { accessTo, titleOf } from '../lib/operator.js';
import { confirmDialog } from './dialog.js';
import { changeList, previewSummary } from './preview.js';
import { errorNotice } from './states.js';
import { button, muted } from './widgets.js';

/** @param {Installed} item */
const subjectOf = (item) => (item.version ? 'upgrade' : 'install');

/** @param {Pending} pending */
const bundlesLine = ({ csvs }) => h('p', {}, 'It installs ', h('b', {}, inWords(csvs)), '.');

/** @param {Pending} pending */
const ownChanges = ({ changes }) =>
  changes.length ? h('div', {}, changeList(changes)) : muted('It lists no other changes.');

/** An extension holds its own approvals, and a Subscription's are in its plan. @param {Installed} item @param {Pending} pending @returns {Access} */
function rightToApprove(item, pending) {
  const toPatch = accessTo('patch', item);
  return item.api === 'v1' ? toPatch : { ...toPatch, resource: 'installplans', name: pending.plan };
}

/** @param {Installed} item @param {Pending} pending */
function approveDialog(item, pending) {
  const details = h('div', { class: 'stack' }, ownChanges(pending));
  confirmDialog({
    title: `Approve the ${subjectOf(item)} of ${titleOf(item)}?`,
    body: [bundlesLine(pending), details],
    verb: 'Approve',
    needs: rightToApprove(item, pending),
    action: () => api.approve(item, pending).then(() => `Approved ${inWords(pending.csvs)}`),
  });

  // The full preview needs the catalog. Without it, the plan's own summary is still there to judge by.
  api.previewUpgrade(item, {}).then(
    (preview) => {
      if (preview.packages.length) fill(details, previewSummary(preview), h('div', {}, changeList(preview.changes)));
    },
    (error) => details.prepend(errorNotice(error)),
  );
}

/** @param {Installed} item @param {Pending} pending */
export const approveButton = (item, pending, style = '') =>
  button('Approve…', () => approveDialog(item, pending), `primary ${style}`);

/** @param {Installed} item @param {Pending} pending */
export function pendingCard(item, pending) {
  const title = h('h2', {}, `The ${subjectOf(item)} awaits approval`);
  return h(
    'section',
    { class: 'card stack accented' },
    h('div', { class: 'spread' }, title, approveButton(item, pending)),
    bundlesLine(pending),
    ownChanges(pending),
  );
}
