// Installs a Helm chart that is in no catalog, from a reference that the user types.
//
// The URL only fills in the fields. The daemon sends a login to the repository, so no link may make it read one.
/** @import { InstallSource, Page } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { names, NAMESPACES } from '../lib/k8s.js';
import { currentRoute, href, remember } from '../lib/route.js';
import { field, suggest, textInput } from '../ui/inputs.js';
import { errorNotice, loading } from '../ui/states.js';
import { card, muted, pageHeader } from '../ui/widgets.js';
import { chartInstall } from './install-chart.js';

/** @type {Page} */
export default async function chartPage(params, signal) {
  const chart = textInput({ value: params.get('chart'), placeholder: 'oci://HOST/CHART', required: true });
  const repository = textInput({ value: params.get('repository'), placeholder: 'https://charts.example.com' });
  const namespace = suggest(textInput({ value: params.get('namespace'), placeholder: 'Choose for me' }), () =>
    names(NAMESPACES),
  );
  const secret = textInput({ placeholder: 'None' });
  const rest = h('div', { class: 'stack' });
  let reading = new AbortController();

  /** What is below the fields is about what they held before. */
  function discard() {
    reading.abort();
    reading = new AbortController();
    fill(rest);
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    discard();
    const whileCurrent = AbortSignal.any([signal, reading.signal]);

    const reference = { chart: chart.value.trim(), repository: repository.value.trim() };
    /** @type {InstallSource} */
    const source = {
      reference,
      namespace: namespace.value.trim(),
      chart: { secretName: secret.value.trim() || undefined },
    };
    remember({ ...reference, namespace: source.namespace });

    fill(rest, loading('Reading the chart…'));
    const content = await installOf(source, whileCurrent).catch(errorNotice);
    if (!whileCurrent.aborted) fill(rest, content);
  }

  const form = h(
    'form',
    { class: 'stack', onsubmit, oninput: discard },
    h(
      'div',
      { class: 'pair' },
      field('Chart', chart, 'An OCI reference, or a name in the repository.'),
      field('Repository', repository, 'The folder of its index.yaml. OCI needs none.'),
      field('Namespace', namespace, 'Where it runs. It is created if need be.'),
      field('Login Secret', secret, 'In that namespace, for a private chart.'),
    ),
    h('div', { class: 'actions' }, h('button', { class: 'button' }, 'Read the chart')),
  );

  return [
    pageHeader({
      trail: [['Hub', href('hub')]],
      title: 'Install a Helm chart',
      subtitle: 'Nothing changes on the cluster until you press Install.',
    }),
    card('', form),
    rest,
  ];
}

/** @param {InstallSource} source @param {AbortSignal} signal */
async function installOf(source, signal) {
  const chart = await api.describeChart(source);
  if (!chart || signal.aborted) return null;

  const { name, description } = chart.metadata;
  return [
    h('div', {}, h('h2', {}, `${name} ${chart.version}`), description && muted(description)),
    await chartInstall(signal, { source, chart, params: currentRoute().params, back: href('hub') }),
  ];
}
