// A chart's values, in a form that is made from its schema and in YAML. The draft holds only what the user sets.
/** @import { Chart, Json } from '../lib/types.js' */
/** @import { Stash } from './stash.js' */
import { api } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { markdown } from '../lib/markdown.js';
import { card, codeBlock, muted } from '../ui/widgets.js';
import { Draft } from './draft.js';
import { valuesForm } from './form.js';
import { formSchema } from './values-schema.js';
import { workspace } from './workspace.js';
import { yamlView } from './yaml-view.js';

const NOT_SECRET = 'Whoever may read the ClusterExtension can read these values.';

/** A README can be long, so it is drawn when it is opened. @param {string} title @param {() => Node} draw */
function fold(title, draw) {
  const body = h('div');
  const ontoggle = () => body.firstChild ?? fill(body, draw());
  return h('details', { class: 'fold', ontoggle }, h('summary', {}, title), body);
}

/** @param {Chart} chart */
function documents({ defaultValues, readme }) {
  const folds = [
    defaultValues.trim() && fold('Default values', () => codeBlock(defaultValues)),
    readme.trim() && fold('README', () => markdown(readme)),
  ].filter(Boolean);

  return folds.length > 0 && card('About the chart', h('div', {}, folds));
}

/** @param {Chart | null} chart */
async function schemaOf(chart) {
  if (!chart?.valuesSchema) return null;

  // Helm reads more than the editor does, such as a key that is given twice. The form then lacks only its defaults.
  const defaults = await api.parseYaml(chart.defaultValues).catch(() => null);
  return formSchema(chart.valuesSchema, defaults);
}

/** @param {Draft} draft @param {() => void} onEdit */
function yamlAlone(draft, onEdit) {
  const yaml = yamlView(draft, { onParsed() {}, onState: onEdit });
  yaml.node.classList.replace('pinned', 'yaml-only');
  return { node: yaml.node, yaml };
}

/**
 * @param {AbortSignal} signal
 * @param {object} options
 * @param {Stash} options.stash Keeps the draft, and restores an earlier one.
 * @param {Json} options.stored The values that the cluster has. They are null for a new install.
 * @param {() => void} options.onEdit
 */
export function valuesEditor(signal, { stash, stored, onEdit }) {
  const stashed = stash.read();
  // A draft that is restored keeps its own base, so that saving it still notices what others have changed since.
  const original = stashed?.original ?? stored;
  const node = h('div', { class: 'stack' });
  let draft = new Draft(stashed?.value ?? structuredClone(stored ?? {}));
  /** @type {ReturnType<typeof yamlView> | undefined} */
  let yaml;
  let turn = 0;

  /** Draws the editor for a version of the chart, and keeps what has been entered. @param {Chart | null} chart */
  async function show(chart) {
    const mine = ++turn;
    const schema = await schemaOf(chart);
    if (mine !== turn) return;

    const typed = yaml ? yaml.typed() : stashed?.typed;
    draft = new Draft(draft.value);
    const views = schema ? workspace(draft, valuesForm(draft, schema), edited) : yamlAlone(draft, edited);
    yaml = views.yaml;
    if (typed) yaml.type(typed);

    const advice = schema
      ? 'Set only what should differ from the chart’s defaults, which empty fields show.'
      : 'The chart has no schema to make a form from. Write only what should differ from its defaults.';
    fill(
      node,
      h('div', {}, h('h2', {}, 'Values'), muted(chart && `${advice} `, NOT_SECRET)),
      views.node,
      chart && documents(chart),
    );
  }

  function edited() {
    // YAML may finish parsing after its page has been left, and its draft saved or cancelled.
    if (signal.aborted) return;
    stash.write({ value: draft.value, typed: yaml?.typed() ?? null, original });
    onEdit();
  }

  return {
    node,
    show,
    original,
    isRestored: Boolean(stashed),
    /** A copy of the values, or null while the YAML has an error. @returns {Json} */
    values: () => (yaml?.isInStep() === false ? null : structuredClone(draft.value)),
  };
}
