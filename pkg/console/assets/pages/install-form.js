// The controls of the install page, and the request that they stand for.
/** @import { InstallRequest, Package } from '../lib/types.js' */
import { fill, h } from '../lib/dom.js';
import { names, NAMESPACES } from '../lib/k8s.js';
import { pick } from '../lib/route.js';
import { choice, field, radios, suggest, textInput } from '../ui/inputs.js';
import { channelSelect, pinFields } from '../ui/package-parts.js';

const MODES = [
  { value: '', label: 'Choose for me', help: 'Fits the operator and its namespace.', needs: [] },
  { value: 'all', label: 'All namespaces', help: 'It serves the whole cluster.', needs: ['AllNamespaces'] },
  { value: 'own', label: 'Its own namespace', help: 'It serves only where it runs.', needs: ['OwnNamespace'] },
  {
    value: 'some',
    label: 'Chosen namespaces',
    help: 'It serves those that you name.',
    needs: ['SingleNamespace', 'MultiNamespace'],
  },
];
const APPROVALS = [
  { value: '', label: 'Automatic', help: 'Upgrades install as they appear.' },
  { value: 'manual', label: 'Manual', help: 'Each upgrade waits for you.' },
];

/** @param {URLSearchParams} params */
export const readChoices = (params) =>
  pick(params, 'channel', 'version', 'mode', 'namespace', 'watch', 'approval', 'rollback');

/** @typedef {ReturnType<typeof readChoices>} Choices */

/** @param {Package} pkg @param {Choices} choices @returns {InstallRequest | string} A string says what is missing. */
export function toRequest({ tile, channel }, { version, mode, namespace, watch, approval, rollback }) {
  const watched = mode === 'own' ? [namespace].filter(Boolean) : watch.split(/[\s,]+/).filter(Boolean);
  if (mode === 'own' && !watched.length) return 'Name the namespace to install into.';
  if (mode === 'some' && !watched.length) return 'Name the namespaces to watch.';
  return {
    package: tile.name,
    catalog: tile.catalog,
    catalogNamespace: tile.catalogNamespace,
    channel,
    version,
    manual: approval === 'manual',
    onFailure: rollback ? 'Rollback' : '',
    namespace,
    watch: mode === 'all' ? [] : mode ? watched : null,
  };
}

/**
 * @param {Package} first
 * @param {Choices} choices Changed in place.
 * @param {string} ownNamespace Set for a user who has rights in one namespace only.
 * @param {() => void} changed
 */
export function installForm(first, choices, ownNamespace, changed) {
  /** @param {Partial<Choices>} change */
  const set = (change) => {
    Object.assign(choices, change);
    changed();
  };
  /** @param {keyof Choices} key @param {string} placeholder */
  const text = (key, placeholder) =>
    textInput({ value: choices[key], placeholder, oninput: (event) => set({ [key]: event.target.value.trim() }) });
  const namespace = suggest(text('namespace', ownNamespace || 'Choose for me'), () => names(NAMESPACES));
  const versions = h('div', { class: 'stack' });
  const modes = h('div', { class: 'stack' });

  /** @param {Package} pkg */
  function drawVersions(pkg) {
    const pin = (/** @type {string} */ version) => {
      choices.version = version;
      drawModes(pkg);
      changed();
    };
    fill(versions, pinFields(pkg, choices.version, pin));
  }

  /** @param {Package} pkg */
  function drawModes({ installModes, suggestedNamespace, tile }) {
    // The modes are those of the newest version. A pinned one may have others, so then only the preview can judge.
    const areKnown = installModes.length > 0 && !choices.version;
    const options = MODES.map((mode) => {
      const unsupported =
        areKnown && mode.needs.length > 0 && !mode.needs.some((needed) => installModes.includes(needed));
      return unsupported
        ? { ...mode, disabled: true, help: 'The operator does not support this.' }
        : { ...mode, disabled: false };
    });
    if (!options.some((option) => option.value === choices.mode && !option.disabled)) choices.mode = '';
    const help = installModes.includes('MultiNamespace')
      ? 'Separate several with commas.'
      : 'This operator can watch one.';
    const watch = field(
      'Namespaces to watch',
      suggest(text('watch', ''), () => names(NAMESPACES)),
      help,
    );
    watch.hidden = choices.mode !== 'some';
    const choose = (/** @type {string} */ mode) => {
      watch.hidden = mode !== 'some';
      if (mode === 'own') namespace.value ||= ownNamespace || suggestedNamespace || tile.name;
      set({ mode, namespace: namespace.value.trim() });
    };
    fill(modes, radios('Install mode', options, choices.mode, choose), watch);
  }

  /** @param {Package} pkg */
  function setPackage(pkg) {
    drawVersions(pkg);
    drawModes(pkg);
  }

  setPackage(first);
  const node = [
    field(
      'Channel',
      channelSelect(first, (channel) => set({ channel, version: '' })),
    ),
    versions,
    modes,
    field('Namespace', namespace, `Where the operator runs.${ownNamespace ? '' : ' It is created if need be.'}`),
    radios('Approval', APPROVALS, choices.approval, (approval) => set({ approval })),
    choice(
      {
        type: 'checkbox',
        checked: Boolean(choices.rollback),
        onchange: () => set({ rollback: choices.rollback ? '' : 'yes' }),
      },
      'Roll back an upgrade that fails',
      'The version before it then runs again.',
    ),
  ];
  return { node, setPackage };
}
