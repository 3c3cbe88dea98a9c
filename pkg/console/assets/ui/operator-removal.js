// Uninstalls an operator, and shows what that waits for.
/** @import { Child, Installed, Removal, RunningRemoval } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { count, inWords } from '../lib/format.js';
import { stringify } from '../lib/json.js';
import { accessTo, ownerKind, titleOf } from '../lib/operator.js';
import { go, href, ref } from '../lib/route.js';
import { confirmDialog } from './dialog.js';
import { choice } from './inputs.js';
import { refreshAll } from './live.js';
import { errorNotice, loading, notice } from './states.js';
import { button, foldedList } from './widgets.js';

const WAIT_POLL_MS = 1000;

/** @param {RunningRemoval} removal @param {Child} [action] */
function waitNotice({ name, waitingFor }, action) {
  return notice(
    'info',
    `Uninstalling ${name}`,
    waitingFor && `It is waiting for ${waitingFor}.`,
    'If you stop it, what has been deleted stays deleted, and the rest stays as it is.',
    action,
  );
}

/** The uninstalls that go on although their dialog is gone, as after a reload. @param {AbortSignal} signal */
export function runningRemovals(signal) {
  const stopButton = (/** @type {RunningRemoval} */ removal) =>
    button('Stop', () => api.stopRemoval(removal).finally(refreshAll), 'small', `Stop uninstalling ${removal.name}`);

  const node = h('div', { class: 'stack' });
  watchRemovals(signal, (removals) =>
    fill(
      node,
      removals.map((removal) => waitNotice(removal, stopButton(removal))),
    ),
  );
  return node;
}

/** Calls `show` whenever the running uninstalls differ. @param {AbortSignal} signal @param {(removals: RunningRemoval[]) => void} show */
async function watchRemovals(signal, show) {
  let shown = '[]';

  while (!signal.aborted) {
    // If the console does not answer, the page says so already.
    const removals = document.hidden ? null : await api.runningRemovals().catch(() => null);
    if (removals && !signal.aborted && stringify(removals) !== shown) {
      shown = stringify(removals);
      show(removals);
    }
    await new Promise((resolve) => setTimeout(resolve, WAIT_POLL_MS));
  }
}

/** @param {Removal} removal */
function removalSummary({ removes, keeps, neededBy, caveat, instances, purgedInstances }) {
  const staying = instances - purgedInstances;
  const need = neededBy.length === 1 ? 'Another operator needs it' : 'Other operators need it';
  return [
    neededBy.length > 0 && notice('warn', need, `This would break ${inWords(neededBy)}.`),
    caveat && notice('plain', 'Others may need it', caveat),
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
  const options = h('fieldset', { 'aria-label': 'What else to remove' }, purge, dependencies);
  const preview = h('div', { class: 'stack' }, loading());

  const { setReady } = confirmDialog({
    title: `Uninstall ${titleOf(item)}?`,
    body: [options, preview],
    verb: 'Uninstall',
    danger: true,
    needs: {
      ...accessTo('delete', item),
      ...(ownerKind(item) === 'ClusterServiceVersion' && { resource: 'clusterserviceversions' }),
    },
    action: uninstall,
    stop: () => api.stopRemoval(item).catch((error) => fill(preview, errorNotice(error))),
  });

  /** @param {RunningRemoval[]} removals */
  function showWait(removals) {
    const own = removals.find((removal) => stringify(ref(removal)) === stringify(ref(item)));
    if (own?.waitingFor) fill(preview, waitNotice(own));
  }

  async function uninstall() {
    const running = new AbortController();
    options.disabled = true;
    watchRemovals(running.signal, showWait);

    try {
      await api.uninstall(request, shown).finally(() => running.abort());
    } catch (error) {
      // It may have been stopped halfway, or refused because it would now remove something else.
      options.disabled = false;
      await loadPreview();
      throw error;
    }

    if (preview.isConnected) go(href('installed'));
    return `Uninstalled ${titleOf(item)}`;
  }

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
