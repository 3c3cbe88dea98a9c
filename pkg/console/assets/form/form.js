// The form of an instance or of a chart's values, and the server's complaints at its fields.
/** @import { Cause, Child, Json } from '../lib/types.js' */
/** @import { Kind } from '../lib/k8s.js' */
/** @import { Draft } from './draft.js' */
/** @import { Scope } from './fields.js' */
import { fill, h, uniqueId } from '../lib/dom.js';
import { splitPath } from '../lib/json.js';
import { Descriptors } from './descriptors.js';
import { drawField, objectFields } from './fields.js';

const STRING = { type: 'string' };
const NOT_SETTINGS = ['apiVersion', 'kind', 'metadata', 'spec', 'status'];
const CONTROL = ':scope > :is(input, select, textarea, summary)';

/** @param {string} path @param {string} ancestor */
const within = (path, ancestor) => `${path}.`.startsWith(`${ancestor}.`);

/** @param {HTMLElement} holder @param {string} message */
function mark(holder, message) {
  const control = /** @type {HTMLElement} */ (holder.querySelector(CONTROL));
  const note = h('p', { class: 'field-error', id: uniqueId() }, message);
  control.after(note);
  control.setAttribute('aria-describedby', `${note.id} ${control.getAttribute('aria-describedby') ?? ''}`.trim());
  if (control.tagName !== 'SUMMARY') control.ariaInvalid = 'true';
  holder.hidden = false;
  return control;
}

/** @param {Element} area */
function unmark(area) {
  for (const note of area.querySelectorAll('.field-error')) {
    const control = note.parentElement?.querySelector(CONTROL);
    control?.removeAttribute('aria-invalid');
    control?.setAttribute(
      'aria-describedby',
      control.getAttribute('aria-describedby')?.replace(note.id, '').trim() ?? '',
    );
    note.remove();
  }
}

/** @param {Draft} draft @param {Kind} kind @param {Json[]} specDescriptors @param {boolean} exists */
export function instanceForm(draft, kind, specDescriptors, exists) {
  const properties = kind.schema?.properties ?? {};

  return formOf(draft, new Descriptors(specDescriptors), (scope) => {
    /** @param {string} key */
    const identity = (key) =>
      drawField(scope, { path: ['metadata', key], schema: STRING, required: true, readonly: exists });
    const others = [...new Set([...Object.keys(properties), ...Object.keys(draft.value)])].filter(
      (key) => !NOT_SETTINGS.includes(key),
    );

    return [
      h('div', { class: 'pair' }, identity('name'), kind.namespaced && identity('namespace')),
      drawField(scope, { path: ['metadata', 'labels'], schema: { type: 'object', additionalProperties: STRING } }),
      h('hr'),
      (properties.spec || !others.length) &&
        objectFields(scope, { path: ['spec'], schema: properties.spec ?? {} }, 'Spec'),
      others.map((key) => drawField(scope, { path: [key], schema: properties[key] ?? {} })),
    ];
  });
}

/** @param {Draft} draft @param {Json} schema As `formSchema` gives it. */
export function valuesForm(draft, schema) {
  return formOf(draft, new Descriptors([]), (scope) => objectFields(scope, { path: [], schema }, 'Values'));
}

/** @typedef {ReturnType<typeof formOf>} Form */

/** @param {Draft} draft @param {Descriptors} descriptors @param {(scope: Scope) => Child} drawFields */
function formOf(draft, descriptors, drawFields) {
  /** @type {Scope} */
  const scope = { draft, descriptors, folds: [], watchers: [] };
  const node = h('div', { class: 'stack', oninput: (event) => unmark(event.target.parentElement) });

  function redraw() {
    scope.folds = [];
    scope.watchers = [];
    fill(node, drawFields(scope));
  }

  /** Opens the way to a path, and finds its field or the nearest above it. @param {string} path */
  function reveal(path) {
    // Opening a fold appends the folds within it, which this loop then reaches.
    for (const fold of scope.folds) if (fold.paths.some((held) => within(path, held.join('.')))) fold.open();
    const holders = /** @type {NodeListOf<HTMLElement>} */ (node.querySelectorAll('[data-path]'));
    return [...holders].findLast((holder) => within(path, holder.dataset.path ?? ''));
  }

  /**
   * Puts each cause at its field, and focuses the first.
   * @param {Cause[]} causes
   * @returns {string[]} Those that belong to no field.
   */
  function showCauses(causes) {
    unmark(node);
    /** @type {string[]} */
    const unplaced = [];
    /** @type {HTMLElement[]} */
    const controls = [];
    for (const { field = '', message = '' } of causes) {
      const path = splitPath(field).join('.');
      const holder = reveal(path);
      const text = holder?.dataset.path === path || ['', '<nil>'].includes(field) ? message : `${field}: ${message}`;
      if (holder) controls.push(mark(holder, text));
      else unplaced.push(text);
    }
    controls[0]?.focus({ preventScroll: true });
    controls[0]?.scrollIntoView({ block: 'center' });
    return unplaced;
  }

  draft.addEventListener('change', () => scope.watchers.forEach((update) => update()));
  redraw();
  return { node, redraw, showCauses };
}
