// The cluster's freeze, and its rules for all operators. A user who may not read them is shown nothing.
/** @import { Access, ClusterHolds } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { confirmDialog } from './dialog.js';
import { live } from './live.js';
import { rulePhrases, rulesDialog } from './upgrade-rules.js';
import { badge, button, lines } from './widgets.js';

/** @type {Access} */
const RIGHT_TO_CHANGE = { verb: 'patch', group: 'operators.coreos.com', resource: 'olmconfigs', name: 'cluster' };

function freezeDialog() {
  confirmDialog({
    title: 'Freeze every upgrade in the cluster?',
    body: h('p', {}, 'Installs and rollbacks go on, and an upgrade that has begun is finished.'),
    verb: 'Freeze',
    needs: RIGHT_TO_CHANGE,
    action: () => api.suspend(null, true).then(() => 'Upgrades are frozen'),
  });
}

function liftDialog() {
  confirmDialog({
    title: 'Lift the freeze?',
    body: h('p', {}, 'Upgrades that nothing else holds start at once. An operator that is suspended itself stays so.'),
    verb: 'Lift',
    needs: RIGHT_TO_CHANGE,
    action: () => api.suspend(null, false).then(() => 'The freeze is lifted'),
  });
}

/** @param {ClusterHolds} holds */
function view({ suspended, upgrades }) {
  const phrases = rulePhrases(upgrades);
  const edit = () =>
    rulesDialog({
      title: 'Upgrade rules of the cluster',
      intro: 'A Deny window holds every operator. The other rules hold those that do not set their own.',
      operator: null,
      rules: upgrades,
      needs: RIGHT_TO_CHANGE,
    });

  return h(
    'section',
    { class: `card stack ${suspended ? 'accented' : ''}` },
    h(
      'div',
      { class: 'spread' },
      h('h2', {}, 'Upgrades in the whole cluster ', suspended && badge('warn', 'Frozen')),
      h(
        'div',
        { class: 'actions' },
        button('Edit rules…', edit, 'small'),
        suspended ? button('Lift the freeze…', liftDialog, 'small') : button('Freeze…', freezeDialog, 'small'),
      ),
    ),
    phrases.length > 0 && lines(phrases),
  );
}

/** @param {AbortSignal} signal */
export async function clusterHolds(signal) {
  // If the cluster does not answer, the list of operators says so.
  const isReadable = Boolean(await api.clusterHolds().catch(() => null));

  return isReadable && live(signal, api.clusterHolds, (holds) => holds && view(holds)).node;
}
