// Draws the fields of a schema. Nested objects are drawn when they are opened, since a CRD can have thousands of fields.
/** @import { Child, Json } from '../lib/types.js' */
/** @import { Path } from '../lib/json.js' */
/** @import { Descriptors } from './descriptors.js' */
/** @import { Draft } from './draft.js' */
import { h } from '../lib/dom.js';
import { words } from '../lib/format.js';
import { isObject } from '../lib/json.js';
import { field as labelled } from '../ui/inputs.js';
import { muted } from '../ui/widgets.js';
import { listFields, mapFields } from './collections.js';
import { scalarControl } from './scalar.js';
import { propertiesOf, typeOf } from './schema.js';

// Up to this many fields of an object are all shown. Of more, the plain optional ones are folded away.
const FEW = 6;
const LONGEST_HELP = 220;

/**
 * @typedef {object} Scope
 * @property {Draft} draft
 * @property {Descriptors} descriptors
 * @property {{paths: Path[], open: () => void}[]} folds Each fold drawn so far, with the paths that it holds.
 * @property {(() => void)[]} watchers Run after every edit.
 */

/** @typedef {{path: Path, schema: Json, label?: string, required?: boolean, member?: boolean, readonly?: boolean}} Field */

/** @param {Scope} scope @param {Child} title @param {Path[]} paths @param {boolean} opened @param {() => Child} draw */
function fold(scope, title, paths, opened, draw) {
  /** @type {HTMLDetailsElement} */
  const node = h('details', { class: 'group', ontoggle: () => node.open && open() }, h('summary', {}, title));
  let drawn = false;
  function open() {
    node.open = true;
    if (!drawn) node.append(h('div', { class: 'stack' }, draw()));
    drawn = true;
  }
  scope.folds.push({ paths, open });
  if (opened) open();
  return node;
}

/** @param {string} text */
function helpText(text) {
  const short = text.length > LONGEST_HELP ? `${text.slice(0, LONGEST_HELP).trimEnd()}…` : text;
  return text && h('span', { title: short !== text && text }, short);
}

/** @param {Scope} scope @param {Field} field @returns {HTMLElement} */
export function drawField(scope, field) {
  const { path, schema, required } = field;
  const descriptor = scope.descriptors.at(path);
  const value = scope.draft.get(path);
  const type = typeOf(schema, value, scope.descriptors, path);
  const name = field.label ?? (descriptor.label || words(String(path.at(-1))));
  const label = h('span', { class: required && 'required' }, name);
  const help = !field.member && helpText(descriptor.help || schema.description || '');

  let node;
  if (type === 'object' || type === 'array') {
    const opened = Boolean(required || field.member) || Object.keys(value ?? {}).length > 0;
    node = fold(scope, label, [path], opened, () => [
      help && h('p', { class: 'help' }, help),
      type === 'array' ? listFields(scope, field, name, drawField) : objectFields(scope, field, name),
    ]);
  } else {
    const control = scalarControl(scope, field, type);
    if (required && control.role !== 'switch') control.ariaRequired = 'true';
    node = labelled(label, control, help);
  }
  node.dataset.path = path.join('.');

  const { dependencies } = descriptor;
  if (dependencies.length) {
    // A field that has a value stays in sight, whatever it depends on.
    const update = () => {
      const met = dependencies.every(
        (dependency) => String(scope.draft.get(dependency.path) ?? false) === dependency.value,
      );
      node.hidden = !met && scope.draft.get(path) === undefined && !node.contains(document.activeElement);
    };
    scope.watchers.push(update);
    update();
  }
  return node;
}

/**
 * The visible properties of an object: the required ones, then those that descriptors name, then those with a value.
 * @param {Scope} scope
 * @param {Field} field
 */
function visibleProperties({ draft, descriptors }, { path, schema }) {
  const described = descriptors.childrenOf(path);
  const properties = [...propertiesOf(schema, draft.get(path), descriptors, path)].map(([key, child]) => ({
    path: [...path, key],
    schema: child,
    required: Boolean(schema.required?.includes(key)),
    descriptor: descriptors.at([...path, key]),
    isDescribed: described.includes(key),
    order: described.includes(key) ? described.indexOf(key) : described.length,
    hasValue: draft.get([...path, key]) !== undefined,
  }));

  return properties
    .filter((property) => property.required || !property.descriptor.has('hidden'))
    .sort(
      (left, right) =>
        Number(right.required) - Number(left.required) ||
        left.order - right.order ||
        Number(right.hasValue) - Number(left.hasValue),
    );
}

/** @typedef {ReturnType<typeof visibleProperties>[number]} Property */

/** The properties that are shown at once. The rest are folded away. @param {Property[]} properties */
function prominentAmong(properties) {
  const prominent = properties.filter((property) => {
    if (property.required) return true;
    if (property.descriptor.has('advanced')) return false;
    return property.hasValue || property.isDescribed || properties.length <= FEW;
  });

  return prominent.length ? prominent : properties.filter((property) => !property.descriptor.has('advanced'));
}

/** @param {Property} property */
const groupOf = (property) => property.descriptor.values('fieldGroup')[0];

/**
 * Properties of one `fieldGroup` go together, where the first of them would.
 * @param {Scope} scope
 * @param {Path} parent
 * @param {Property[]} properties
 */
function drawGrouped(scope, parent, properties) {
  return properties.map((property) => {
    const group = groupOf(property);
    // A group that is named as the object would only repeat the object's own fold.
    if (!group || group === parent.at(-1)) return drawField(scope, property);

    const members = properties.filter((other) => groupOf(other) === group);
    if (members[0] !== property) return false;

    const paths = members.map((member) => member.path);
    const opened = members.some((member) => member.required || member.hasValue);
    return fold(scope, words(group), paths, opened, () => members.map((member) => drawField(scope, member)));
  });
}

/** @param {Scope} scope @param {Field} field @param {string} name @returns {Child} */
export function objectFields(scope, field, name) {
  const { path, schema } = field;
  if (isObject(schema.additionalProperties) && !schema.properties) return mapFields(scope, field, name, drawField);

  const properties = visibleProperties(scope, field);
  if (!properties.length) return muted('This has no fixed fields. Write it in the YAML.');

  const prominent = prominentAmong(properties);
  const shown = drawGrouped(scope, path, prominent);
  const rest = properties.filter((property) => !prominent.includes(property));
  if (!rest.length) return shown;

  const title = ['More fields', h('span', { class: 'count' }, rest.length)];
  const paths = rest.map((property) => property.path);
  return [shown, fold(scope, title, paths, false, () => drawGrouped(scope, path, rest))];
}
