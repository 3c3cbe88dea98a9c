// What holds an operator's upgrades, and the buttons that change that.
/** @import { Hold, Installed } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { moment } from '../lib/format.js';
import { accessTo, titleOf } from '../lib/operator.js';
import { confirmDialog } from './dialog.js';
import { upgradeNowDialog } from './operator-upgrade.js';
import { notice } from './states.js';
import { rulePhrases, rulesDialog } from './upgrade-rules.js';
import { badge, button, card, lines, muted } from './widgets.js';

const RULES_INTRO =
  'An upgrade begins only outside every Deny window and, if there are Allow windows, inside one of them. ' +
  "The cluster's Deny windows apply too.";

/** @param {Installed} item */
function suspensionDialog(item) {
  const title = titleOf(item);
  const words = item.suspended
    ? { verb: 'Resume', effect: 'An upgrade that nothing else holds starts at once.', done: 'Resumed' }
    : { verb: 'Suspend', effect: 'It keeps running, and is not upgraded until you resume it.', done: 'Suspended' };

  confirmDialog({
    title: `${words.verb} the upgrades of ${title}?`,
    body: h('p', {}, words.effect),
    verb: words.verb,
    needs: accessTo('patch', item),
    action: () => api.suspend(item, !item.suspended).then(() => `${words.done} the upgrades of ${title}`),
  });
}

/** @param {Installed} item */
export function holdsCard(item) {
  const phrases = rulePhrases(item.upgrades);
  const edit = () =>
    rulesDialog({
      title: `Upgrade rules of ${titleOf(item)}`,
      intro: RULES_INTRO,
      operator: item,
      rules: item.upgrades,
      needs: accessTo('patch', item),
    });

  return card(
    'Upgrade rules',
    item.suspended && h('p', {}, badge('warn', 'Suspended')),
    phrases.length ? lines(phrases) : muted('It has no rules of its own.'),
    h(
      'div',
      { class: 'spread' },
      button('Edit rules…', edit, 'small'),
      button(item.suspended ? 'Resume…' : 'Suspend…', () => suspensionDialog(item), 'small'),
    ),
  );
}

/** @param {Installed} item @param {Hold} hold */
export function holdNotice(item, { bundle, reason, by, until, message }) {
  // Nothing passes the cluster's freeze, and only an approval lets new rights in.
  const canBePassed = by !== 'ClusterFreeze' && reason !== 'NewRights';

  return notice(
    reason === 'InvalidUpgradeRules' ? 'warn' : 'info',
    `Version ${bundle.version} is held${until ? ` until ${moment(until)}` : ''}`,
    message,
    canBePassed && button('Upgrade now…', () => upgradeNowDialog(item), 'small'),
  );
}
