// The dialog in which a change to the cluster is confirmed.
/** @import { Access, Child } from '../lib/types.js' */
import { fill, h, uniqueId } from '../lib/dom.js';
import { allowed } from '../lib/k8s.js';
import { refreshAll } from './live.js';
import { errorNotice, forbiddenNotice, toast } from './states.js';

/**
 * @param {object} options
 * @param {string} options.title
 * @param {Child} options.body
 * @param {string} options.verb The label of the button that confirms.
 * @param {boolean} [options.danger]
 * @param {Access} [options.needs] A right without which the dialog says so, and cannot be confirmed.
 * @param {() => Promise<string>} options.action Returns what to announce. If it fails, the dialog stays open.
 * @param {() => unknown} [options.stop] Ends the action if the user cancels while it runs.
 * @returns {{setReady: (ready: boolean) => void}}
 */
export function confirmDialog({ title, body, verb, danger, needs, action, stop }) {
  const state = { ready: true, permitted: true, busy: false };
  const messages = h('div');
  const confirm = h('button', { class: `button ${danger ? 'danger' : 'primary'}` }, verb);
  const cancel = h('button', { class: 'button', type: 'button', onclick: leave }, 'Cancel');
  const heading = h('h2', { id: uniqueId() }, title);
  const content = h('div', { class: 'dialog-body stack' }, body);
  const form = h('form', { onsubmit }, heading, content, messages, h('div', { class: 'actions' }, cancel, confirm));
  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { 'aria-labelledby': heading.id, oncancel: leave, onclose: () => dialog.remove() }, form);

  /** @param {Partial<typeof state>} change */
  function update(change) {
    Object.assign(state, change);
    confirm.disabled = !state.ready || !state.permitted;
    confirm.ariaBusy = String(state.busy);
    cancel.textContent = state.busy && stop ? 'Stop' : 'Cancel';
  }

  /** The dialog stays for an action that is stopped, to show how that ended. @param {Event} event */
  function leave(event) {
    event.preventDefault();
    if (state.busy && stop) stop();
    else dialog.close();
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (state.busy || confirm.disabled) return;
    update({ busy: true });
    fill(messages);
    try {
      toast(await action());
      dialog.close();
      refreshAll();
    } catch (error) {
      fill(messages, errorNotice(error));
    }
    update({ busy: false });
  }

  if (needs) {
    allowed(needs).then((permitted) => {
      update({ permitted });
      if (!permitted) fill(messages, forbiddenNotice(needs));
    });
  }
  document.body.append(dialog);
  dialog.showModal();
  return { setReady: (ready) => update({ ready }) };
}
