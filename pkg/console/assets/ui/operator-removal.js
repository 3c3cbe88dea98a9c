// The dialogs that take an operator back or away.
/** @import { Installed, Removal } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { accessTo, ownerKind, titleOf } from '../lib/operator.js';
import { go, href, ref } from '../lib/route.js';
import { confirmDialog } from './dialog.js';
import { choice } from './inputs.js';
import { errorNotice, loading, notice } from './states.js';
import { foldedList } from './widgets.js';

/** @param {Installed} item */
export function rollbackDialog(item) {
  confirmDialog({
    title: `Roll back ${titleOf(item)}?`,
    body: h('p', {}, h('b', {}, item.previous), ` takes the place of ${item.rollback?.from}, which is then held back.`),
    verb: 'Roll back',
    needs: accessTo('patch', item),
    action: () => api.rollback(item).then(() => `Rolling back to ${item.previous}`),
  });
}

/** @param {Removal} removal */
function removalSummary({ removes, keeps, neededBy, instances, purgedInstances }) {
  const staying = instances - purgedInstances;
  return [
    neededBy.length > 0 && notice('warn', 'Other operators need it', `These would break: ${neededBy.join(', ')}.`),
    purgedInstances > 0 && notice('warn', `${count(purgedInstances, 'instance')} will be deleted for good`),
    staying > 0 && notice('info', `${count(staying, 'instance')} will stay`),
    h('div', {}, foldedList('Removes', removes, true), foldedList('Keeps', keeps)),
  ];
}

/** @param {Installed} item */
export function uninstallDialog(item) {
  const request = { ...ref(item), purge: false, dependencies: false };
  /** @param {'purge' | 'dependencies'} key */
  const checkbox = (key) => ({
    type: 'checkbox',
    onchange: () => {
      request[key] = !request[key];
      loadPreview();
    },
  });
  let shown = '';
  const unneeded = h('span');
  const dependencies = choice(checkbox('dependencies'), 'Also remove dependencies that nothing else needs', unneeded);
  dependencies.hidden = true;
  const purge = choice(checkbox('purge'), 'Also delete its CRDs and all their instances', 'This cannot be undone.');
  const preview = h('div', { class: 'stack' }, loading());
  const { setReady } = confirmDialog({
    title: `Uninstall ${titleOf(item)}?`,
    body: [h('div', {}, purge, dependencies), preview],
    verb: 'Uninstall',
    danger: true,
    needs: {
      ...accessTo('delete', item),
      ...(ownerKind(item) === 'ClusterServiceVersion' && { resource: 'clusterserviceversions' }),
    },
    action: async () => {
      try {
        await api.uninstall(request, shown);
      } catch (error) {
        // It may have been refused because it would now remove something else.
        await loadPreview();
        throw error;
      }
      go(href('installed'));
      return `Uninstalled ${titleOf(item)}`;
    },
  });

  let turn = 0;
  async function loadPreview() {
    const mine = ++turn;
    setReady(false);
    try {
      const removal = await api.previewUninstall(request);
      if (mine !== turn) return;
      dependencies.hidden = !removal.unneeded.length && !request.dependencies;
      fill(unneeded, removal.unneeded.join(', '));
      fill(preview, removalSummary(removal));
      shown = removal.fingerprint;
      setReady(true);
    } catch (error) {
      if (mine === turn) fill(preview, errorNotice(error));
    }
  }
  loadPreview();
}
