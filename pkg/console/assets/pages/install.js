// The choices of an install, beside a preview of what they would do.
/** @import { InstallRequest, Page, Transaction } from '../lib/types.js' */
import { api, isUnanswered, ownNamespace } from '../lib/api.js';
import { rememberConfirmed } from '../lib/confirmed.js';
import { fill, h } from '../lib/dom.js';
import { allowed } from '../lib/k8s.js';
import { accessTo, titleOf } from '../lib/operator.js';
import { go, href, packageRef, pick, ref, remember } from '../lib/route.js';
import { deprecationNotices } from '../ui/package-parts.js';
import { changeList, previewSummary } from '../ui/preview.js';
import { errorNotice, forbiddenNotice, loading, notice } from '../ui/states.js';
import { card, codeBlock, facts, linkButton, muted, pageHeader, tileAvatar } from '../ui/widgets.js';
import { installForm, readChoices, toRequest } from './install-form.js';

const TYPING_PAUSE_MS = 250;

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
      ['Watches', transaction.watch.join(', ') || 'All namespaces'],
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

/** @type {Page} */
export default async function install(params, signal) {
  const choices = readChoices(params);
  const wanted = pick(params, 'name', 'catalog', 'catalogNamespace');
  let pkg = await api.package(wanted, choices.channel);
  const back = href('package', { ...packageRef(pkg.tile), channel: choices.channel });
  const form = installForm(pkg, choices, await ownNamespace(), changed);
  const preview = h('div', { class: 'stack preview' }, loading('Working out what will happen…'));
  const messages = h('div');
  const submit = h('button', { class: 'button primary', type: 'button', disabled: true, onclick: confirm }, 'Install');
  /** What the preview on the page is of. @type {{request: InstallRequest, transaction: Transaction} | null} */
  let previewed = null;
  let turn = 0;
  let timer = 0;

  function changed() {
    remember(choices);
    turn++;
    previewed = null;
    submit.disabled = true;
    preview.ariaBusy = 'true';
    clearTimeout(timer);
    timer = setTimeout(loadPreview, TYPING_PAUSE_MS);
  }

  async function loadPreview() {
    const mine = turn;
    const outdated = () => mine !== turn || signal.aborted;
    fill(messages);
    try {
      if (choices.channel && choices.channel !== pkg.channel) {
        const loaded = await api.package(wanted, choices.channel);
        if (outdated()) return;
        form.setPackage((pkg = loaded));
        remember(choices);
      }
      const request = toRequest(pkg, choices);
      if (typeof request === 'string') {
        fill(preview, muted(request));
      } else {
        const transaction = await api.previewInstall(request);
        const needs = accessTo('create', { ...ref(transaction), name: '' });
        const permitted = await allowed(needs);
        if (outdated()) return;

        if (transaction.resumes) {
          fill(preview, existingNotice(transaction));
        } else {
          const version = transaction.packages.find((planned) => planned.package === pkg.tile.name)?.version ?? '';
          fill(preview, deprecationNotices(pkg, version), transactionView(transaction));
          fill(messages, !permitted && forbiddenNotice(needs));
          previewed = { request, transaction };
          submit.disabled = !permitted;
        }
      }
    } catch (error) {
      if (outdated()) return;
      fill(preview, errorNotice(error));
    }
    preview.ariaBusy = null;
  }

  async function confirm() {
    if (!previewed || submit.ariaBusy) return;
    const { request, transaction } = previewed;
    submit.ariaBusy = 'true';
    fill(messages);

    // This comes first, so that the install needs no second approval even if no reply arrives.
    const bundles = transaction.packages.map((planned) => planned.csv);
    rememberConfirmed(transaction, bundles);

    try {
      const installed = await sendInstall(request);
      if (!signal.aborted) go(href('progress', ref(installed)));
    } catch (error) {
      fill(messages, errorNotice(error));
    }
    submit.ariaBusy = null;
  }

  loadPreview();
  const title = titleOf(pkg.tile);
  return [
    pageHeader({
      trail: [
        ['Hub', href('hub')],
        [title, back],
      ],
      picture: tileAvatar(pkg.tile),
      title: `Install ${title}`,
      subtitle: 'Nothing changes on the cluster until you press Install.',
    }),
    h(
      'div',
      { class: 'columns narrow-first' },
      card('Options', form.node),
      card(
        'What will happen',
        preview,
        h(
          'div',
          { class: 'stack footer' },
          messages,
          h('div', { class: 'actions' }, linkButton('Cancel', back), submit),
        ),
      ),
    ),
  ];
}
