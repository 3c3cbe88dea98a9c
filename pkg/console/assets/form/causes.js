// Works out which fields the API server's refusal of an object is about.
/** @import { Cause, Json } from '../lib/types.js' */
import { ApiError } from '../lib/api.js';
import { isObject } from '../lib/json.js';

const LABELS = 'metadata.labels';

// The API server lists unknown fields in its message alone, with no cause for each.
const UNKNOWN_FIELD = /unknown field "([^"]+)"/g;

/**
 * What is wrong with an object's metadata, where the server's own complaint would name no field.
 * @param {Json} object @param {boolean} namespaced @returns {Cause[]}
 */
export function metadataFaults({ metadata }, namespaced) {
  const causes = [];
  if (namespaced && !metadata?.namespace) causes.push({ field: 'metadata.namespace', message: 'Required value' });

  for (const map of ['labels', 'annotations']) {
    const entries = isObject(metadata?.[map]) ? Object.entries(metadata[map]) : [];
    for (const [key, value] of entries) {
      if (typeof value === 'string') continue;
      causes.push({ field: `metadata.${map}.${key}`, message: 'This must be text. In the YAML, put it in quotes.' });
    }
  }
  return causes;
}

/** The server blames all the labels together, and quotes the bad key or value. @param {Cause} cause @param {Json} object */
function atItsLabel(cause, object) {
  if (cause.field !== LABELS) return [cause];

  const isQuoted = (/** @type {Json} */ text) => cause.message?.includes(`: ${JSON.stringify(text)}: `);
  const blamed = Object.entries(object.metadata?.labels ?? {}).filter((label) => label.some(isQuoted));
  return blamed.length ? blamed.map(([key]) => ({ ...cause, field: `${LABELS}.${key}` })) : [cause];
}

/** There are none if the error is not about the object's fields. @param {unknown} error @param {Json} object @returns {Cause[]} */
export function causesOf(error, object) {
  if (!(error instanceof ApiError)) return [];

  if (error.reason === 'AlreadyExists') {
    return [{ field: 'metadata.name', message: `This name is taken by another ${object.kind}.` }];
  }
  if (error.reason === 'NotFound' && error.resource === 'namespaces') {
    return [{ field: 'metadata.namespace', message: 'There is no such namespace.' }];
  }

  const unknown = [...error.message.matchAll(UNKNOWN_FIELD)].map(([, field]) => field);
  if (unknown.length) return unknown.map((field) => ({ field, message: `${object.kind} has no such field.` }));

  return error.status === 422 ? error.causes.flatMap((cause) => atItsLabel(cause, object)) : [];
}
