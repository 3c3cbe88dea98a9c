// Loading, empty and error states, and messages.
/** @import { Access, Child, Refusal, Tone } from '../lib/types.js' */
import { ApiError, hasStatus, isDaemonDown } from '../lib/api.js';
import { byId, h } from '../lib/dom.js';
import { prose } from '../lib/format.js';
import { icon } from './icons.js';

const TOAST_MS = 5000;
export const DAEMON_DOWN = 'The OLM daemon is not answering';
const TITLES = new Map([
  [0, 'The console is not answering'],
  [400, 'That cannot be done'],
  [401, 'Not signed in'],
  [403, 'Forbidden'],
  [404, 'Not found'],
  [409, 'Conflict'],
  [422, 'Not accepted'],
  [502, 'The cluster is not answering'],
]);

export const spinner = () => h('span', { class: 'spinner', 'aria-hidden': 'true' });

export const loading = (text = 'Loading…') => h('div', { class: 'state loading', role: 'status' }, spinner(), text);

/** @param {string} title @param {Child} [text] @param {Child} [action] @param {'h1' | 'h2'} [level] */
export function empty(title, text, action, level = 'h2') {
  return h('div', { class: 'state' }, icon('box'), h(level, {}, title), text && h('p', {}, text), action);
}

/** @param {unknown} error */
function titleOf(error) {
  if (isDaemonDown(error)) return DAEMON_DOWN;
  return (error instanceof ApiError && TITLES.get(error.status)) || 'Something went wrong';
}

/** @param {unknown} error */
function explain(error) {
  return {
    title: titleOf(error),
    message: error instanceof Error ? error.message : String(error),
    advice: hasStatus(error, 401)
      ? 'It holds the token that signs you in. This page is kept until then.'
      : hasStatus(error, 403) && 'The console acts with your own credentials, and they do not allow this.',
  };
}

/** An error in place of a page or panel. @param {unknown} error @param {() => unknown} retry @param {'h1' | 'h2'} [level] */
export function failure(error, retry, level = 'h2') {
  const { title, message, advice } = explain(error);
  return h(
    'div',
    { class: 'state', role: 'alert' },
    icon(hasStatus(error, 401, 403) ? 'lock' : 'warn'),
    h(level, {}, title),
    h('p', {}, prose(message)),
    advice && h('p', {}, advice),
    h('button', { class: 'button', type: 'button', onclick: () => retry() }, 'Try again'),
  );
}

/** @param {Tone} tone @param {Child} title @param {Child[]} details */
export function notice(tone, title, ...details) {
  const body = details
    .filter(Boolean)
    .map((detail) => (typeof detail === 'string' ? h('p', {}, prose(detail)) : detail));
  return h(
    'div',
    { class: `notice ${tone}`, role: tone === 'bad' && 'alert' },
    icon(tone === 'plain' ? 'info' : tone),
    h('div', {}, h('strong', {}, title), body),
  );
}

/** @param {string | null} hint */
export const hintLine = (hint) => hint && h('p', {}, h('b', {}, 'Hint: '), prose(hint));

/** @param {Refusal} refusal */
function refusalNotice({ causes }) {
  const reasons = causes.map(({ cause, hint }) =>
    h('div', { class: 'cause' }, h('p', {}, prose(cause)), hintLine(hint)),
  );
  return notice('bad', 'This cannot succeed', reasons);
}

/** An error beside the thing that failed. @param {unknown} error */
export function errorNotice(error) {
  if (error instanceof ApiError && error.refusal) return refusalNotice(error.refusal);

  const { title, message, advice } = explain(error);
  return notice('bad', title, message, advice);
}

/** @param {Access} access */
export function forbiddenNotice({ verb, resource, namespace }) {
  return notice(
    'warn',
    'Forbidden',
    `You may not ${verb} ${resource}${namespace ? ` in namespace ${namespace}` : ''}.`,
  );
}

/** @param {string[]} reasons */
export const partialNotice = (reasons) =>
  reasons.length > 0 && notice('plain', 'Some details are not known', ...reasons);

/** @param {string} text */
export function toast(text) {
  const node = byId('toasts').appendChild(h('div', { class: 'toast' }, icon('good'), text));
  setTimeout(() => node.remove(), TOAST_MS);
}
