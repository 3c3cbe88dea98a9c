// What an install would do, and the request that carries it out.
/** @import { Child, InstallRequest, Transaction } from '../lib/types.js' */
/** @import { Outlook } from '../ui/preview-panel.js' */
import { api, isUnanswered } from '../lib/api.js';
import { rememberConfirmed } from '../lib/confirmed.js';
import { fill, h } from '../lib/dom.js';
import { accessTo } from '../lib/operator.js';
import { go, href, ref } from '../lib/route.js';
import { changeList, previewSummary } from '../ui/preview.js';
import { errorNotice, notice } from '../ui/states.js';
import { codeBlock, facts, linkButton } from '../ui/widgets.js';

/** @param {Transaction} transaction */
function manifestsFold({ manifests }) {
  const body = h('div');
  const ontoggle = () =>
    Promise.all(manifests.map(api.formatYaml)).then(
      (texts) => fill(body, codeBlock(texts.join('---\n'))),
      (error) => fill(body, errorNotice(error)),
    );
  const summary = h('summary', {}, 'Manifests to apply', h('span', { class: 'count' }, manifests.length));
  return h('details', { class: 'fold', ontoggle }, summary, body);
}

/** @param {Transaction} transaction */
function transactionView(transaction) {
  return [
    facts([
      ['Installs into', transaction.namespace],
      ['Watches', !transaction.chart && (transaction.watch.join(', ') || 'All namespaces')],
      ['Managed by', `${transaction.api === 'v1' ? 'ClusterExtension' : 'Subscription'} ${transaction.name}`],
    ]),
    previewSummary(transaction),
    h('div', {}, changeList(transaction.changes, false), manifestsFold(transaction)),
  ];
}

/** @param {Transaction} transaction */
const existingNotice = (transaction) =>
  notice(
    'info',
    `This install exists already in namespace ${transaction.namespace}`,
    linkButton('See how it is doing', href('progress', ref(transaction)), 'small'),
  );

/** Asks again if the reply is lost. The server then finishes the same install, or finds it. @param {InstallRequest} request */
async function sendInstall(request) {
  try {
    return await api.install(request);
  } catch (error) {
    if (!isUnanswered(error)) throw error;
    return api.install(request);
  }
}

/**
 * @param {AbortSignal} signal
 * @param {InstallRequest} request
 * @param {object} hooks
 * @param {(transaction: Transaction) => Child} [hooks.notices] What to show above the preview.
 * @param {() => void} [hooks.onInstalled]
 * @returns {Promise<Outlook>}
 */
export async function installOutlook(signal, request, { notices, onInstalled }) {
  const transaction = await api.previewInstall(request);
  if (transaction.resumes) return { view: existingNotice(transaction) };

  async function run() {
    // This comes first, so that the install needs no second approval even if no reply arrives.
    const bundles = transaction.packages.map((planned) => planned.csv);
    rememberConfirmed(transaction, bundles);

    const installed = await sendInstall(request);
    onInstalled?.();
    if (!signal.aborted) go(href('progress', ref(installed)));
  }

  return {
    view: [notices?.(transaction), transactionView(transaction)],
    action: { needs: accessTo('create', { ...ref(transaction), name: '' }), run },
  };
}
