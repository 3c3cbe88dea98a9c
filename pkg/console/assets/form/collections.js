// Lists and maps, whose members can be added and removed.
/** @import { Child } from '../lib/types.js' */
/** @import { Field, Scope } from './fields.js' */
import { fill, h } from '../lib/dom.js';
import { icon } from '../ui/icons.js';
import { textInput } from '../ui/inputs.js';
import { button } from '../ui/widgets.js';
import { blank, typeOf } from './schema.js';

/** @typedef {(scope: Scope, field: Field) => HTMLElement} Draw */

/**
 * @param {Scope} scope
 * @param {() => (Field & {label: string})[]} members
 * @param {Draw} draw
 * @param {(add: (member: Field) => void) => Child} adder Draws the controls that add a member.
 */
function collection(scope, members, draw, adder) {
  const rows = h('div', { class: 'stack' });
  const controls = h('div', { class: 'adder' }, adder(add));

  function redraw() {
    fill(
      rows,
      members().map((member) => {
        const remove = () => {
          scope.draft.set(member.path, undefined);
          redraw();
          controls.querySelector('button')?.focus();
        };
        return h(
          'div',
          { class: 'member' },
          draw(scope, { ...member, member: true }),
          button(icon('close'), remove, 'quiet square', `Remove ${member.label}`),
        );
      }),
    );
  }

  /** @param {Field} member */
  function add({ path, schema }) {
    const sibling = members()[0];
    scope.draft.set(
      path,
      blank(schema, typeOf(schema, sibling && scope.draft.get(sibling.path), scope.descriptors, path)),
    );
    redraw();
    const row = rows.children[members().findIndex((member) => member.path.at(-1) === path.at(-1))];
    /** @type {HTMLElement | null} */ (row.querySelector('input, select, summary'))?.focus();
  }

  redraw();
  return [rows, controls];
}

/** @param {Scope} scope @param {Field} field @param {string} name @param {Draw} draw */
export function listFields(scope, { path, schema }, name, draw) {
  const size = () => scope.draft.get(path)?.length ?? 0;
  const member = (/** @type {number} */ at) => ({
    path: [...path, at],
    schema: schema.items ?? {},
    label: `${name} ${at + 1}`,
  });
  const members = () => Array.from({ length: size() }, (_, at) => member(at));
  return collection(scope, members, draw, (add) =>
    button([icon('plus'), 'Add'], () => add(member(size())), 'small', `Add to ${name}`),
  );
}

/** @param {Scope} scope @param {Field} field @param {string} name @param {Draw} draw */
export function mapFields(scope, { path, schema }, name, draw) {
  const member = (/** @type {string} */ key) => ({
    path: [...path, key],
    schema: schema.additionalProperties,
    label: key,
  });
  const members = () => Object.keys(scope.draft.get(path) ?? {}).map(member);
  return collection(scope, members, draw, (add) => {
    const addKey = () => {
      const key = input.value.trim();
      if (!key || scope.draft.get([...path, key]) !== undefined) return input.select();
      input.value = '';
      add(member(key));
    };
    const input = textInput({
      placeholder: 'New key',
      'aria-label': `New key of ${name}`,
      onkeydown: (event) => event.key === 'Enter' && addKey(),
    });
    return [input, button([icon('plus'), 'Add'], addKey, 'small', `Add to ${name}`)];
  });
}
