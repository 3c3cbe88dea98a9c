// Changes the values of a chart that is installed.
/** @import { Page, ValuesOutlook, ValuesSource } from '../lib/types.js' */
import { Stash } from '../form/stash.js';
import { valuesEditor } from '../form/values.js';
import { api } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { inWords } from '../lib/format.js';
import { accessTo, loadInstalled, titleOf } from '../lib/operator.js';
import { go, href, pick, ref, reload } from '../lib/route.js';
import { changeList, previewSummary } from '../ui/preview.js';
import { previewPanel } from '../ui/preview-panel.js';
import { notice, toast } from '../ui/states.js';
import { button, foldedList, installAvatar, muted, pageHeader } from '../ui/widgets.js';

/** @param {ValuesSource[]} sources */
function sourcesNotice(sources) {
  const names = inWords(sources.map(({ kind, name }) => `${kind} ${name}`));
  const text = `Those of ${names} are not shown. The values on this page are merged over them.`;
  return sources.length > 0 && notice('plain', 'It has more values elsewhere', text);
}

/** @param {ValuesOutlook} outlook */
const outlookView = ({ changed, preview }) => [
  preview && previewSummary(preview),
  h('div', {}, foldedList('Values that change', changed), preview && changeList(preview.changes)),
];

/** @type {Page} */
export default async function valuesPage(params, signal) {
  const item = await loadInstalled(pick(params, 'api', 'namespace', 'name'));
  const back = href('operator', ref(item));
  const { values: stored, valuesFrom } = await api.values(item);

  // The values can still be changed as YAML while the chart cannot be read.
  const { chart, error } = await api.installedChart(item).then(
    (chart) => ({ chart, error: null }),
    (error) => ({ chart: null, error }),
  );

  const stash = new Stash(href('values', ref(item)));
  const editor = valuesEditor(signal, { stash, stored, onEdit: () => panel.changed() });
  const panel = previewPanel(signal, { verb: 'Save', back, load, onCancel: () => stash.clear() });

  async function load() {
    const values = editor.values();
    if (!values) return { view: muted('The preview waits for the YAML.') };

    const outlook = await api.previewValues(item, editor.original, values);
    if (!outlook.changed.length) return { view: muted('These are the values that it has.') };

    async function run() {
      await api.setValues(item, editor.original, values);
      stash.clear();
      toast(`Saved the values of ${titleOf(item)}`);
      if (!signal.aborted) go(back);
    }
    return { view: outlookView(outlook), action: { needs: accessTo('patch', item), run } };
  }

  function startAgain() {
    stash.clear();
    reload();
  }

  await editor.show(chart);
  return [
    pageHeader({
      trail: [
        ['Installed', href('installed')],
        [titleOf(item), back],
      ],
      picture: installAvatar(item),
      title: `Values of ${titleOf(item)}`,
      subtitle: editor.isRestored
        ? 'This is your unsaved draft.'
        : 'Nothing changes on the cluster until you press Save.',
      actions: button('Start again', startAgain),
    }),
    error && notice('warn', 'The chart cannot be read, so there is no form', error.message),
    sourcesNotice(valuesFrom),
    editor.node,
    panel.node,
  ];
}
