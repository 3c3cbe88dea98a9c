// An install, followed until the operator and all its dependencies run.
/** @import { Installed, Page, Rollout } from '../lib/types.js' */
import { api, ApiError } from '../lib/api.js';
import { forgetConfirmed, isConfirmed } from '../lib/confirmed.js';
import { h } from '../lib/dom.js';
import { prose, sentence } from '../lib/format.js';
import { distinctApis, instanceHref, titleOf } from '../lib/operator.js';
import { href, pick, ref } from '../lib/route.js';
import { icon } from '../ui/icons.js';
import { livePage } from '../ui/live.js';
import { pendingCard } from '../ui/operator-approval.js';
import { statusBadge, toneOf } from '../ui/operator-status.js';
import { hintLine, spinner } from '../ui/states.js';
import { card, installAvatar, linkButton, muted, pageHeader } from '../ui/widgets.js';

/** @param {Installed} item @param {string} role */
function operatorLine(item, role) {
  const name = h('a', { class: 'name', href: href('operator', ref(item)) }, titleOf(item));
  const place = [role, item.version, `namespace ${item.namespace}`].filter(Boolean).join(' · ');

  return h(
    'li',
    { class: toneOf(item) },
    item.tone === 'busy' ? spinner() : icon(toneOf(item)),
    h(
      'div',
      {},
      h('div', { class: 'spread' }, name, statusBadge(item)),
      muted(sentence(place)),
      item.activity && muted(sentence(item.activity)),
      item.cause && !item.pending && [h('p', {}, prose(item.cause)), hintLine(item.hint)],
    ),
  );
}

/** @param {Rollout} rollout */
function headline({ operator, dependencies, ready }) {
  const title = titleOf(operator);
  if (ready) return `${title} is installed`;
  if (operator.tone === 'bad' && !operator.runs) return `${title} is not running`;
  if (dependencies.some((dependency) => dependency.tone === 'bad')) return `A dependency of ${title} is not running`;
  return `Installing ${title}`;
}

/** @param {Rollout} rollout */
function view(rollout) {
  const { operator, dependencies, ready } = rollout;
  const apis = distinctApis(operator.provides);
  const create =
    ready && apis.length === 1 && linkButton(`Create ${apis[0].kind}`, instanceHref('editor', operator, apis[0]));
  const lines = [...dependencies.map((item) => operatorLine(item, 'dependency')), operatorLine(operator, '')];

  return [
    pageHeader({
      trail: [['Installed', href('installed')]],
      picture: installAvatar(operator),
      title: headline(rollout),
      subtitle: [operator.channel && `Channel ${operator.channel}`, operator.catalog && `catalog ${operator.catalog}`]
        .filter(Boolean)
        .join(' · '),
    }),
    operator.pending && pendingCard(operator, operator.pending),
    card(
      '',
      h('ul', { class: 'rollout', 'aria-label': 'Operators' }, lines),
      h(
        'div',
        { class: 'actions' },
        create,
        linkButton('View operator', href('operator', ref(operator)), ready ? 'primary' : ''),
      ),
    ),
  ];
}

/** @type {Page} */
export default async function progress(params, signal) {
  const wanted = pick(params, 'api', 'namespace', 'name');
  const announcement = h('p', { class: 'unseen', role: 'status' });

  // The user has just confirmed the first plan, in the preview. A plan that holds anything else waits for them.
  async function load() {
    let rollout = await api.rollout(wanted);
    const { name, pending } = rollout.operator;

    // The server takes an install that it cannot find for one that has yet to begin, and gives that no name.
    if (!name)
      throw new ApiError(404, { message: `${wanted.name} is not installed in namespace ${wanted.namespace}.` });

    if (pending && isConfirmed(wanted, pending.csvs)) {
      forgetConfirmed(wanted);
      // If this is refused, the plan stays on the page, and its Approve button says why.
      await api.approve(rollout.operator, pending).catch(() => {});
      rollout = await api.rollout(wanted);
    }
    if (rollout.ready) forgetConfirmed(wanted);

    const news = headline(rollout);
    if (announcement.textContent !== news) announcement.textContent = news;
    return rollout;
  }

  return h('div', { class: 'slim' }, await livePage(signal, load, view, { every: 700 }), announcement);
}
