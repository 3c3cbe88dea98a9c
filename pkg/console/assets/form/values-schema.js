// Turns a chart's `values.schema.json` into the plainer kind of schema that CRDs have, which is what the form draws.
//
// The schema is the publisher's, so it may be malformed, circular or huge. Whatever is not understood is left open,
// and can still be written in the YAML. Helm checks the values against the real schema.
/** @import { Json } from '../lib/types.js' */
import { getAt, isObject } from '../lib/json.js';

const TYPES = ['object', 'array', 'string', 'integer', 'number', 'boolean'];
const SECRET_NAME = /(password|passwd|token|secretkey|apikey)$/i;

// References can make a small schema stand for a huge one.
const MOST_PARTS = 50_000;
const DEEPEST = 64;

/**
 * @typedef {object} Reading
 * @property {Json} root The whole schema, into which references point.
 * @property {number} partsLeft
 */

/** @param {Json} value @returns {Json[]} */
const listOf = (value) => (Array.isArray(value) ? value : []);

/** @param {Json} value */
const isScalar = (value) => ['string', 'number', 'bigint', 'boolean'].includes(typeof value);

/** What a reference within the schema points at. One to another document is not followed. @param {Json} root @param {Json} reference */
function referent(root, reference) {
  if (typeof reference !== 'string' || !/^#(\/|$)/.test(reference)) return undefined;

  const steps = reference.split('/').slice(1);
  return getAt(
    root,
    steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~')),
  );
}

/** @typedef {{schema: Json, isOptional: boolean}} Part It is optional if it is one of several alternatives. */

/**
 * A schema and all those that it includes.
 * @param {Reading} reading @param {Part} part @param {Json[]} ancestors The schemas that led here, which end a circle.
 * @returns {Part[]}
 */
function partsOf(reading, { schema, isOptional }, ancestors) {
  if (!isObject(schema) || ancestors.includes(schema) || ancestors.length > DEEPEST || reading.partsLeft-- <= 0)
    return [];

  const included = [referent(reading.root, schema.$ref), ...listOf(schema.allOf)];
  const alternatives = [...listOf(schema.anyOf), ...listOf(schema.oneOf)];
  const inner = [
    ...included.map((one) => ({ schema: one, isOptional })),
    ...alternatives.map((one) => ({ schema: one, isOptional: true })),
  ];
  return [{ schema, isOptional }, ...inner.flatMap((part) => partsOf(reading, part, [...ancestors, schema]))];
}

/** @param {Json} value */
function typeOfValue(value) {
  if (Array.isArray(value)) return 'array';
  if (isObject(value)) return 'object';
  return typeof value === 'bigint' ? 'integer' : TYPES.find((type) => type === typeof value);
}

/** Of several types, the form takes the one that the chart's own value has. @param {string[]} types @param {Json} example */
function typing(types, example) {
  if (types.includes('string') && (types.includes('integer') || types.includes('number')))
    return { 'x-kubernetes-int-or-string': true };

  const own = typeOfValue(example);
  return { type: types.find((type) => type === own) ?? types[0] ?? own };
}

/**
 * @param {Reading} reading
 * @param {Json[]} schemas All that describe one value.
 * @param {Json} preset What the chart's `values.yaml` has there.
 * @param {Json[]} ancestors
 * @returns {Json}
 */
function convert(reading, schemas, preset, ancestors) {
  const parts = schemas.flatMap((schema) => partsOf(reading, { schema, isOptional: false }, ancestors));
  const all = parts.map((part) => part.schema);
  const binding = parts.filter((part) => !part.isOptional).map((part) => part.schema);
  const below = [...ancestors, ...all];

  const types = all.flatMap((schema) => [schema.type].flat()).filter((type) => TYPES.includes(type));
  const choices = listOf(binding.find((schema) => schema.enum)?.enum).filter(isScalar);
  const fallback = preset ?? all.find((schema) => schema.default !== undefined)?.default;
  const field = {
    ...typing(types, fallback ?? choices[0]),
    description: all.flatMap(({ description, title }) => [description, title]).find((text) => typeof text === 'string'),
    enum: choices.length ? choices : undefined,
    default: isScalar(fallback) && fallback !== '' ? fallback : undefined,
    format: all.some((schema) => schema.format === 'password' || schema.writeOnly === true) ? 'password' : undefined,
  };

  const items = all.map((schema) => schema.items).filter(isObject);
  if (items.length) return { type: 'array', ...withoutGaps(field), items: convert(reading, items, undefined, below) };

  const declared = all.map((schema) => schema.properties).filter(isObject);
  const keys = [...new Set(declared.flatMap((properties) => Object.keys(properties)))];
  if (keys.length) {
    /** @param {string} key */
    const property = (key) => {
      const described = declared.map((properties) => getAt(properties, [key]));
      const child = convert(reading, described, getAt(preset, [key]), below);
      return SECRET_NAME.test(key) ? { ...child, format: 'password' } : child;
    };

    // The user need not give what the chart has a value for.
    const required = binding.flatMap((schema) => listOf(schema.required));
    return {
      type: 'object',
      ...withoutGaps(field),
      properties: Object.fromEntries(keys.map((key) => [key, property(key)])),
      required: keys.filter((key) => required.includes(key) && (getAt(preset, [key]) ?? null) === null),
    };
  }

  const members = all.map((schema) => schema.additionalProperties).filter(isObject);
  if (members.length)
    return { type: 'object', ...withoutGaps(field), additionalProperties: convert(reading, members, undefined, below) };
  return withoutGaps(field);
}

/** @param {Json} field */
const withoutGaps = (field) => Object.fromEntries(Object.entries(field).filter(([, value]) => value !== undefined));

/**
 * The schema of the form, whose defaults are the chart's own values. It is null if it would have no field.
 * @param {Json} schema @param {Json} defaults
 */
export function formSchema(schema, defaults) {
  const converted = convert({ root: schema, partsLeft: MOST_PARTS }, [schema], defaults, []);
  return converted.properties ? converted : null;
}
