// Decides what a field is, from its OpenAPI schema, its descriptor and its value. Old CRDs have little or no schema.
/** @import { Json } from '../lib/types.js' */
/** @import { Path } from '../lib/json.js' */
/** @import { Descriptors } from './descriptors.js' */
import { isObject } from '../lib/json.js';
import { ANY_ITEM } from './descriptors.js';

const QUANTITIES = {
  type: 'object',
  properties: { cpu: { 'x-kubernetes-int-or-string': true }, memory: { 'x-kubernetes-int-or-string': true } },
};

/** @param {Json} value */
function typeOfValue(value) {
  if (value === undefined || value === null) return '';
  if (Array.isArray(value)) return 'array';
  return typeof value === 'bigint' ? 'number' : typeof value;
}

/** @param {Json} schema @param {Json} value @param {Descriptors} descriptors @param {Path} path @returns {string} */
export function typeOf(schema, value, descriptors, path) {
  const actual = typeOfValue(value);
  // A value of the wrong shape is shown as it is, so that the form hides nothing and the server's error has a place.
  if (actual === 'object' || actual === 'array') return actual;
  if (actual && ['object', 'array'].includes(schema.type)) return actual;
  if (schema['x-kubernetes-int-or-string']) return 'int-or-string';
  if (schema.type || actual) return schema.type || actual;

  const descriptor = descriptors.at(path);
  const children = descriptors.childrenOf(path);
  if (children.includes(ANY_ITEM) || schema.items) return 'array';
  if (children.length || schema.properties) return 'object';
  if (descriptor.has('resourceRequirements', 'nodeAffinity', 'podAffinity', 'podAntiAffinity', 'updateStrategy'))
    return 'object';
  if (descriptor.has('booleanSwitch', 'checkbox')) return 'boolean';
  if (descriptor.has('podCount', 'number')) return 'number';
  return schema['x-kubernetes-preserve-unknown-fields'] && !descriptor.hints.length ? 'object' : 'string';
}

/**
 * An object's fields with their schemas: those declared, those set, and those described where the schema is open.
 * @param {Json} schema @param {Json} value @param {Descriptors} descriptors @param {Path} path
 * @returns {Map<string, Json>}
 */
export function propertiesOf(schema, value, descriptors, path) {
  const properties = new Map(Object.entries(schema.properties ?? {}));
  if (descriptors.at(path).has('resourceRequirements')) {
    for (const key of ['limits', 'requests']) {
      const quantities = Object.keys(value?.[key] ?? {}).map((name) => [name, QUANTITIES.properties.cpu]);
      properties.set(key, {
        ...QUANTITIES,
        properties: { ...QUANTITIES.properties, ...Object.fromEntries(quantities) },
      });
    }
  }
  const open = !schema.properties || schema['x-kubernetes-preserve-unknown-fields'];
  const others = [
    ...(open ? descriptors.childrenOf(path) : []),
    ...(schema.required ?? []),
    ...Object.keys(isObject(value) ? value : {}),
  ];
  for (const key of others) if (!properties.has(key)) properties.set(key, {});
  return properties;
}

/** The least value for a schema: its default, or its required objects and their defaults. @param {Json} schema @returns {Json} */
export function skeleton(schema = {}) {
  if (schema.default !== undefined) return structuredClone(schema.default);
  if (schema.type === 'array') return [];
  if (schema.type !== 'object') return undefined;
  const required = (schema.required ?? []).map((/** @type {string} */ key) => [
    key,
    skeleton(schema.properties?.[key]),
  ]);
  return Object.fromEntries(required.filter((/** @type {Json[]} */ [, value]) => value !== undefined));
}

/** The value of a new item in a list or map. @param {Json} schema @param {string} type */
export function blank(schema, type) {
  return (
    skeleton(schema) ?? schema.enum?.[0] ?? { object: {}, array: [], boolean: false, integer: 0, number: 0 }[type] ?? ''
  );
}
