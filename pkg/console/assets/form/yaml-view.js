// The draft as YAML, which the server parses and formats.
//
// An edit in the form rewrites the text. So the form is locked while the text holds something that the draft lacks.
/** @import { Draft } from './draft.js' */
import { api, ApiError } from '../lib/api.js';
import { h, uniqueId } from '../lib/dom.js';
import { isObject } from '../lib/json.js';

const TYPING_PAUSE_MS = 150;

/** @typedef {'in step' | 'ahead' | 'broken'} TextState Text that is ahead has yet to be parsed, and broken text cannot be. */

/**
 * @param {Draft} draft
 * @param {object} listeners
 * @param {() => void} listeners.onParsed Called once typed YAML has replaced the draft.
 * @param {(state: TextState) => void} listeners.onState Called at each keystroke too.
 */
export function yamlView(draft, { onParsed, onState }) {
  const problem = h('p', { class: 'field-error', role: 'status', id: uniqueId() });
  const text = h('textarea', {
    class: 'yaml',
    'aria-label': 'YAML',
    'aria-describedby': problem.id,
    spellcheck: 'false',
    autocapitalize: 'off',
    wrap: 'off',
    oninput,
  });
  let turn = 0;
  let timer = 0;
  /** @type {TextState} */
  let state = 'in step';

  /** @param {TextState} next */
  function enter(next) {
    state = next;
    onState(state);
  }

  /** @param {unknown} [error] */
  function report(error) {
    problem.textContent = error instanceof Error ? error.message : '';
    text.ariaInvalid = error ? 'true' : null;
    if (error && state === 'ahead') enter('broken');
  }

  /** @param {() => Promise<void>} work */
  function schedule(work, delay = TYPING_PAUSE_MS) {
    const mine = ++turn;
    clearTimeout(timer);
    timer = setTimeout(() => work().catch((error) => mine === turn && report(error)), delay);
  }

  async function format() {
    const mine = turn;
    const formatted = Object.keys(draft.value).length ? await api.formatYaml(draft.value) : '';
    if (mine !== turn) return;

    text.value = formatted;
    report();
  }

  async function parse() {
    const mine = turn;
    const value = (await api.parseYaml(text.value)) ?? {};
    if (mine !== turn || state === 'in step') return;
    if (!isObject(value)) throw new ApiError(400, { message: 'The YAML must be one object.' });

    draft.replace(value, 'yaml');
    enter('in step');
    report();
    onParsed();
  }

  function oninput() {
    enter(state === 'broken' ? 'broken' : 'ahead');
    schedule(parse);
  }

  /** Replaces the text by what the draft holds. */
  function rewrite() {
    draft.source = 'form';
    enter('in step');
    schedule(format, 0);
  }

  draft.addEventListener('change', () => draft.source === 'form' && rewrite());
  schedule(format, 0);

  return {
    node: h('section', { class: 'card stack pinned' }, h('h2', {}, 'YAML'), problem, text),
    rewrite,
    /** Whether the draft holds all that the text does. */
    isInStep: () => state === 'in step',
    /** The text, if the user wrote it, and null if it only shows the form's edits. */
    typed: () => (state !== 'in step' || draft.source === 'yaml' ? text.value : null),
    /** Takes this text as if it had been typed. @param {string} typed */
    type(typed) {
      text.value = typed;
      oninput();
    },
    /** Brings the draft up to date with the text, or fails if that does not parse. */
    async settle() {
      while (state !== 'in step') await parse();
    },
  };
}
