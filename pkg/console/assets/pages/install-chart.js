// The install of a Helm chart, whether a catalog offers it or the user has named it: options, values and a preview.
/** @import { Chart, InstallRequest, InstallSource, Package } from '../lib/types.js' */
import { Stash } from '../form/stash.js';
import { valuesEditor } from '../form/values.js';
import { api } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { names, NAMESPACES } from '../lib/k8s.js';
import { pick, remember } from '../lib/route.js';
import { choice, field, suggest, textInput } from '../ui/inputs.js';
import { chartPinFields, deprecationNotices, pinFields } from '../ui/package-parts.js';
import { previewPanel } from '../ui/preview-panel.js';
import { card, muted } from '../ui/widgets.js';
import { installOutlook } from './install-outlook.js';

/** @param {URLSearchParams} params */
const readChoices = (params) => pick(params, 'version', 'namespace', 'extension', 'release', 'approval', 'rollback');

/** @typedef {ReturnType<typeof readChoices>} Choices */

/** @param {InstallSource} source @param {Choices} choices @returns {InstallRequest} */
function toRequest(source, { version, namespace, extension, release, approval, rollback }) {
  return {
    ...source,
    version,
    manual: approval === 'manual',
    onFailure: rollback ? 'Rollback' : '',
    namespace: source.namespace ?? namespace,
    watch: null,
    chart: { ...source.chart, name: extension || undefined, releaseName: release || undefined },
  };
}

/**
 * @param {{source: InstallSource, chart: Chart, pkg?: Package}} offer
 * @param {Choices} choices
 * @param {(change: Partial<Choices>) => void} set
 */
function optionsCard({ source, chart, pkg }, choices, set) {
  /** @param {keyof Choices} key @param {string} placeholder */
  const text = (key, placeholder) =>
    textInput({ value: choices[key], placeholder, oninput: (event) => set({ [key]: event.target.value.trim() }) });
  /** @param {keyof Choices} key @param {string} value */
  const checkbox = (key, value) => ({
    type: 'checkbox',
    checked: choices[key] === value,
    onchange: () => set({ [key]: choices[key] === value ? '' : value }),
  });

  const pin = (/** @type {string} */ version) => set({ version });
  const namespace = suggest(text('namespace', 'Choose for me'), () => names(NAMESPACES));

  return card(
    'Options',
    h(
      'div',
      { class: 'pair' },
      pkg ? pinFields(pkg, choices.version, pin) : chartPinFields(chart, choices.version, pin),
      source.namespace === undefined && field('Namespace', namespace, 'It is created if need be.'),
      field('Name', text('extension', source.package ?? chart.metadata.name), 'That of its ClusterExtension.'),
      field('Release name', text('release', 'The same as the name'), 'The chart names its objects after it.'),
    ),
    h(
      'div',
      { class: 'pair' },
      choice(checkbox('approval', 'manual'), 'Manual approval', 'Each upgrade waits for you.'),
      choice(checkbox('rollback', 'yes'), 'Roll back an upgrade that fails', 'The version before it then runs again.'),
    ),
  );
}

/**
 * @param {AbortSignal} signal
 * @param {object} offer
 * @param {InstallSource} offer.source
 * @param {Chart} offer.chart The version that is taken if there is no pin.
 * @param {Package} [offer.pkg] Only a catalog's chart has one.
 * @param {URLSearchParams} offer.params
 * @param {string} offer.back
 */
export async function chartInstall(signal, offer) {
  const { source, chart, pkg, params, back } = offer;
  const choices = readChoices(params);

  // Values may be secret, so they are kept out of the URL.
  const stash = new Stash(`chart ${chart.repository} ${chart.metadata.name}`);
  const forget = () => stash.clear();
  const editor = valuesEditor(signal, { stash, stored: null, onEdit: () => panel.changed() });
  const panel = previewPanel(signal, { verb: 'Install', back, load, onCancel: forget });
  /** The pin whose schema and defaults the editor shows. */
  let described = '';

  /** @param {() => boolean} isOutdated */
  async function load(isOutdated) {
    const request = toRequest(source, choices);

    if (request.version !== described) {
      const pinned = await api.describeChart(request);
      if (isOutdated()) return { view: null };
      described = request.version;
      await editor.show(pinned);
    }

    const values = editor.values();
    if (!values) return { view: muted('The preview waits for the YAML.') };

    return installOutlook(
      signal,
      { ...request, chart: { ...request.chart, values } },
      { notices: ({ packages }) => pkg && deprecationNotices(pkg, packages[0]?.version ?? ''), onInstalled: forget },
    );
  }

  const options = optionsCard(offer, choices, (change) => {
    Object.assign(choices, change);
    remember(choices);
    panel.changed();
  });

  await editor.show(chart);
  return [options, editor.node, panel.node];
}
