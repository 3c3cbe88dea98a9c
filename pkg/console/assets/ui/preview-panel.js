// The card that shows what a page's choices would do, and whose button does just that.
/** @import { Access, Child } from '../lib/types.js' */
import { fill, h } from '../lib/dom.js';
import { allowed } from '../lib/k8s.js';
import { errorNotice, forbiddenNotice, loading } from './states.js';
import { card, linkButton } from './widgets.js';

const TYPING_PAUSE_MS = 250;

/**
 * @typedef {object} Outlook
 * @property {Child} view
 * @property {{needs: Access, run: () => Promise<unknown>}} [action] Without one, there is nothing to confirm.
 */

/**
 * @param {AbortSignal} signal
 * @param {object} options
 * @param {string} options.verb The label of the button that confirms.
 * @param {string} options.back Where Cancel leads.
 * @param {(isOutdated: () => boolean) => Promise<Outlook>} options.load Its result is dropped if the choices have changed since.
 * @param {() => void} [options.onCancel]
 */
export function previewPanel(signal, { verb, back, load, onCancel }) {
  const preview = h('div', { class: 'stack preview' }, loading('Working out what will happen…'));
  const messages = h('div');
  const submit = h('button', { class: 'button primary', type: 'button', disabled: true, onclick: confirm }, verb);
  const cancel = linkButton('Cancel', back);
  /** The action that the preview on the page is of. @type {Outlook['action']} */
  let previewed;
  let turn = 0;
  let timer = 0;

  function changed() {
    turn++;
    previewed = undefined;
    submit.disabled = true;
    preview.ariaBusy = 'true';
    clearTimeout(timer);
    timer = setTimeout(refresh, TYPING_PAUSE_MS);
  }

  async function refresh() {
    const mine = turn;
    const isOutdated = () => mine !== turn || signal.aborted;
    if (isOutdated()) return;
    fill(messages);

    try {
      const { view, action } = await load(isOutdated);
      const permitted = action && (await allowed(action.needs));
      if (isOutdated()) return;

      fill(preview, view);
      fill(messages, action && !permitted && forbiddenNotice(action.needs));
      previewed = action;
      submit.disabled = !permitted;
    } catch (error) {
      if (isOutdated()) return;
      fill(preview, errorNotice(error));
    }
    preview.ariaBusy = null;
  }

  async function confirm() {
    if (!previewed || submit.ariaBusy) return;
    submit.ariaBusy = 'true';
    fill(messages);

    try {
      await previewed.run();
    } catch (error) {
      fill(messages, errorNotice(error));
    }
    submit.ariaBusy = null;
  }

  if (onCancel) cancel.addEventListener('click', onCancel);
  timer = setTimeout(refresh);

  const footer = h('div', { class: 'stack footer' }, messages, h('div', { class: 'actions' }, cancel, submit));
  return { node: card('What will happen', preview, footer), changed };
}
