// The control for a string, number or boolean.
/** @import { Json } from '../lib/types.js' */
/** @import { Field, Scope } from './fields.js' */
import { h } from '../lib/dom.js';
import { toInteger } from '../lib/json.js';
import { names } from '../lib/k8s.js';
import { select, suggest, textInput } from '../ui/inputs.js';

const PULL_POLICIES = ['Always', 'IfNotPresent', 'Never'];

/** Text that is not of the type stays a string, for the server to refuse in its own words. @param {string} text @param {string} type */
function fromText(text, type) {
  if (type === 'string') return text;
  if (type === 'boolean') return text === 'true';
  if (/^-?\d+$/.test(text)) return toInteger(text);
  return type !== 'int-or-string' && text.trim() && Number.isFinite(Number(text)) ? Number(text) : text;
}

/**
 * An input drops line breaks, which would spoil a certificate or a key. So it gives way to a text area when several
 * lines are pasted or dropped into it.
 * @param {HTMLInputElement} input @param {(text: string) => HTMLTextAreaElement} textArea
 */
function growForLines(input, textArea) {
  /** @param {Event} event @param {DataTransfer | null} data */
  function insert(event, data) {
    const inserted = data?.getData('text/plain') ?? '';
    // One line that was copied with its line break is still one line.
    if (!/[\r\n]/.test(inserted.trim())) return;
    event.preventDefault();

    const area = textArea(input.value);
    for (const { name, value } of input.attributes) {
      if (name === 'id' || name.startsWith('aria-')) area.setAttribute(name, value);
    }
    area.setRangeText(inserted, input.selectionStart ?? 0, input.selectionEnd ?? 0, 'end');

    input.replaceWith(area);
    area.focus();
    area.dispatchEvent(new Event('input', { bubbles: true }));
  }

  input.addEventListener('paste', (event) => insert(event, event.clipboardData));
  input.addEventListener('drop', (event) => insert(event, event.dataTransfer));
}

/** @param {Scope} scope @param {Field} field @param {string} type @returns {HTMLElement} */
export function scalarControl({ draft, descriptors }, { path, schema, member, readonly }, type) {
  const descriptor = descriptors.at(path);
  const value = draft.get(path);
  const text = String(value ?? '');
  // An emptied member of a list or map keeps its place; any other field is removed.
  const write = (/** @type {string} */ input) =>
    draft.set(path, input === '' ? (member ? '' : undefined) : fromText(input, type));

  if (type === 'boolean' && descriptor.has('booleanSwitch', 'checkbox')) {
    const checked = (value ?? schema.default) === true;
    return h('input', {
      type: 'checkbox',
      role: 'switch',
      checked,
      onchange: (event) => draft.set(path, event.target.checked),
    });
  }

  /** @type {Json[]} */
  const offered =
    schema.enum ??
    (type === 'boolean'
      ? [true, false]
      : descriptor.has('imagePullPolicy')
        ? PULL_POLICIES
        : descriptor.values('select'));
  if (offered.length) {
    const unset = schema.default === undefined ? 'Not set' : `Default (${schema.default})`;
    const options = [...new Set(['', ...offered.map((option) => String(option ?? '')), text])];
    return select(
      options.map((option) => [option, option || unset]),
      text,
      write,
    );
  }

  const attributes = {
    placeholder: String(schema.default ?? ''),
    readonly,
    oninput: (/** @type {Json} */ event) => write(event.target.value),
  };
  const secret = descriptor.has('password') || schema.format === 'password';
  const textArea = (/** @type {string} */ content) =>
    h('textarea', { ...attributes, class: secret && 'masked', rows: 6, spellcheck: 'false' }, content);
  if (text.includes('\n')) return textArea(text);

  const input = textInput({
    ...attributes,
    value: text,
    type: secret ? 'password' : 'text',
    inputmode: descriptor.has('podCount') || (type === 'integer' && schema.minimum >= 0) ? 'numeric' : null,
  });
  if (type === 'string' && !readonly) growForLines(input, textArea);

  const { refersTo } = descriptor;
  return refersTo ? suggest(input, () => names(refersTo, String(draft.get(['metadata', 'namespace']) ?? ''))) : input;
}
