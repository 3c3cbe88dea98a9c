// The choices of an install, beside a preview of what they would do.
/** @import { InstallRequest, Page, Transaction } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { rememberConfirmed } from '../lib/confirmed.js';
import { fill, h } from '../lib/dom.js';
import { allowed } from '../lib/k8s.js';
import { accessTo, titleOf } from '../lib/operator.js';
import { go, href, packageRef, pick, remember } from '../lib/route.js';
import { deprecationNotices } from '../ui/package-parts.js';
import { errorNotice, forbiddenNotice, loading, notice, partialNotice } from '../ui/states.js';
import {
  avatar,
  badge,
  card,
  changeList,
  codeBlock,
  facts,
  linkButton,
  muted,
  pageHeader,
  table,
} from '../ui/widgets.js';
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
  const summary = h('summary', {}, 'Objects to create', h('span', { class: 'count' }, manifests.length));
  return h('details', { class: 'fold', ontoggle }, summary, body);
}

/** @param {Transaction} transaction */
function transactionView(transaction) {
  const rows = transaction.packages.map((planned) => [
    [h('b', {}, planned.package), planned.dependency && [' ', badge('plain', 'Dependency')]],
    planned.version,
    planned.channel,
    planned.catalog,
  ]);
  return [
    facts([
      ['Installs into', transaction.namespace],
      ['Watches', transaction.watch.join(', ') || 'All namespaces'],
    ]),
    table(['Package', 'Version', 'Channel', 'Catalog'], rows),
    transaction.warnings.length > 0 && notice('warn', 'Values are at stake', ...transaction.warnings),
    partialNotice(transaction.partial),
    h('div', {}, changeList(transaction.changes), manifestsFold(transaction)),
  ];
}

/** @type {Page} */
export default async function install(params, signal) {
  const choices = readChoices(params);
  const wanted = pick(params, 'name', 'catalog', 'catalogNamespace');
  let pkg = await api.package(wanted, choices.channel);
  const back = href('package', { ...packageRef(pkg.tile), channel: choices.channel });
  const form = installForm(pkg, choices, changed);
  const preview = h('div', { class: 'stack preview' }, loading('Working out the transaction…'));
  const messages = h('div');
  const submit = h('button', { class: 'button primary', type: 'button', disabled: true, onclick: confirm }, 'Install');
  /** What the preview on the page is of. @type {{request: InstallRequest, transaction: Transaction} | null} */
  let previewed = null;
  let [turn, timer] = [0, 0];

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
        const needs = accessTo('create', { api: 'v0', namespace: transaction.namespace, name: '' });
        const permitted = await allowed(needs);
        if (outdated()) return;
        const version = transaction.packages.find((planned) => !planned.dependency)?.version ?? '';
        fill(preview, deprecationNotices(pkg, version), transactionView(transaction));
        fill(messages, !permitted && forbiddenNotice(needs));
        previewed = { request, transaction };
        submit.disabled = !permitted;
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
    try {
      const { namespace, name } = await api.install(request);
      rememberConfirmed(
        namespace,
        name,
        transaction.packages.map((planned) => planned.csv),
      );
      if (!signal.aborted) go(href('progress', { namespace, name }));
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
      picture: avatar(title, pkg.tile),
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
