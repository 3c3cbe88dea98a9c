// The form and the YAML view of one draft, side by side, and the keeping of that draft while it is unsaved.
/** @import { Json } from '../lib/types.js' */
/** @import { Draft } from './draft.js' */
/** @import { Form } from './form.js' */
/** @import { TextState } from './yaml-view.js' */
import { h } from '../lib/dom.js';
import { notice } from '../ui/states.js';
import { button, card } from '../ui/widgets.js';
import { yamlView } from './yaml-view.js';

/**
 * @param {Draft} draft
 * @param {Form} form
 * @param {() => void} onEdit Called after every edit, even of YAML that does not parse.
 */
export function workspace(draft, form, onEdit) {
  const yaml = yamlView(draft, { onParsed: form.redraw, onState });

  const fields = h('fieldset', { class: 'lockable', 'aria-label': 'Fields' }, form.node);
  const lockNotice = notice(
    'warn',
    'The form waits for the YAML',
    'Mend the YAML, or go back to what the form shows.',
    button('Undo the YAML edits', yaml.rewrite, 'small'),
  );
  lockNotice.hidden = true;

  /** @param {TextState} state */
  function onState(state) {
    fields.disabled = state !== 'in step';
    fields.classList.toggle('locked', state === 'broken');
    lockNotice.hidden = state !== 'broken';
    onEdit();
  }

  return {
    node: h('div', { class: 'columns halves' }, card('Form', lockNotice, fields), yaml.node),
    yaml,
    /** Shows another object in both views. @param {Json} value */
    replace(value) {
      draft.replace(value, 'form');
      form.redraw();
    },
  };
}
