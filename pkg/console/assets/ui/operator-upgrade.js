// The dialogs that move an operator to another version: on, back, or to one that was rejected.
/** @import { Child, Installed, Package, Target } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { inWords } from '../lib/format.js';
import { accessTo, offerOf, titleOf } from '../lib/operator.js';
import { confirmDialog } from './dialog.js';
import { field } from './inputs.js';
import { channelSelect, chartPinFields, pinFields } from './package-parts.js';
import { changeList, previewSummary } from './preview.js';
import { errorNotice, loading, notice } from './states.js';
import { button, muted } from './widgets.js';

const TYPING_PAUSE_MS = 250;

/**
 * A dialog that previews a target, and then applies it. Returns a function that previews another.
 * @param {Installed} item
 * @param {{title: string, intro: Child, verb: string, first: Target}} options
 */
function targetDialog(item, { title, intro, verb, first }) {
  const outcome = h('div', { class: 'stack preview' }, loading());
  let target = first;
  /** The bundles of the preview that is in sight. @type {string[]} */
  let shown = [];
  let timer = 0;

  const { setReady } = confirmDialog({
    title,
    body: [intro, outcome],
    verb,
    needs: accessTo('patch', item),
    action: async () => {
      try {
        await api.upgrade(item, target, shown);
      } catch (error) {
        // It may have been refused because it would now install something else.
        await loadPreview();
        throw error;
      }
      return shown.length ? `Asked for ${inWords(shown)}` : `Saved the settings of ${titleOf(item)}`;
    },
  });

  async function loadPreview() {
    const asked = target;
    setReady(false);

    try {
      const preview = await api.previewUpgrade(item, asked);
      if (asked !== target) return;

      shown = preview.packages.map((planned) => planned.csv);
      const approval = item.manual && muted('The upgrade then awaits your approval.');
      const hold = item.suspended && !asked.now && muted('It is suspended, so the upgrade waits until you resume it.');
      if (shown.length)
        fill(outcome, previewSummary(preview), h('div', {}, changeList(preview.changes)), approval, hold);
      else fill(outcome, muted(`With these settings, it stays at ${item.version || 'its present version'}.`));
      setReady(Object.keys(asked).length > 0);
    } catch (error) {
      if (asked !== target) return;
      fill(outcome, errorNotice(error));
    }
    outcome.ariaBusy = null;
  }

  loadPreview();
  return (/** @type {Target} */ next) => {
    target = next;
    setReady(false);
    outcome.ariaBusy = 'true';
    clearTimeout(timer);
    timer = setTimeout(loadPreview, TYPING_PAUSE_MS);
  };
}

/** Changes an operator's channel or pin. @param {Installed} item */
export async function upgradeDialog(item) {
  const controls = h('div', { class: 'stack' });
  const retarget = targetDialog(item, { title: `Upgrade ${titleOf(item)}`, intro: controls, verb: 'Apply', first: {} });
  const chosen = { channel: item.channel, version: item.pin };

  /** A target names only what differs, so that the rest stays as it is. @param {Partial<typeof chosen>} change */
  function choose(change) {
    Object.assign(chosen, change);
    retarget({
      ...(chosen.channel !== item.channel && { channel: chosen.channel }),
      ...(chosen.version !== item.pin && { version: chosen.version }),
    });
  }

  if (item.chart) {
    await api.installedChart(item).then(
      (chart) => fill(controls, chart && chartPinFields(chart, chosen.version, (version) => choose({ version }))),
      (error) => fill(controls, errorNotice(error)),
    );
    return;
  }

  /** @type {Package} */
  let pkg;
  try {
    pkg = await api.package(offerOf(item), '');
  } catch (error) {
    fill(controls, errorNotice(error));
    return;
  }

  const pins = h('div', { class: 'stack' });
  const drawPins = () => {
    const channel = pkg.channels.some(({ name }) => name === chosen.channel) ? chosen.channel : pkg.channel;
    fill(
      pins,
      pinFields({ ...pkg, channel }, chosen.version, (version) => choose({ version })),
    );
  };
  const channels = channelSelect({ ...pkg, channel: item.channel }, (channel) => {
    choose({ channel });
    drawPins();
  });

  drawPins();
  fill(controls, h('div', { class: 'pair' }, field('Channel', channels), pins));
}

/** @param {Installed} item */
export function upgradeNowDialog(item) {
  targetDialog(item, {
    title: `Upgrade ${titleOf(item)} now?`,
    intro: h('p', {}, 'This upgrade passes what holds it. Later ones are held as before.'),
    verb: 'Upgrade now',
    first: { now: true },
  });
}

/** @param {Installed} item */
export function rejectedNotice(item) {
  const { rejected } = item;
  if (!rejected.length) return null;

  const names = inWords(rejected);
  const retry = () =>
    targetDialog(item, {
      title: `Retry ${names}?`,
      intro: h('p', {}, `This lifts the rejection, so that ${titleOf(item)} may be upgraded again.`),
      verb: 'Retry',
      first: { retry: true },
    });

  return notice(
    'warn',
    `${names} ${rejected.length === 1 ? 'is' : 'are'} rejected`,
    item.tone === 'attention' && item.cause,
    'A version that was rolled back is not installed again until you retry it. Later versions still are.',
    button('Retry…', retry, 'small'),
  );
}

/** @param {Installed} item */
export function rollbackDialog(item) {
  const outcome = ` takes the place of ${item.rollback?.from}, which is then rejected until you retry it.`;
  confirmDialog({
    title: `Roll back ${titleOf(item)}?`,
    body: h('p', {}, h('b', {}, item.previous), outcome),
    verb: 'Roll back',
    needs: accessTo('patch', item),
    action: () => api.rollback(item).then(() => `Rolling back to ${item.previous}`),
  });
}
