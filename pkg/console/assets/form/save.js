// Sends a draft to the server, without erasing what someone else has written since the editor opened.
/** @import { Json } from '../lib/types.js' */
/** @import { Kind } from '../lib/k8s.js' */
/** @import { Clash } from '../lib/merge.js' */
import { ApiError, hasStatus, request, tolerate } from '../lib/api.js';
import { isObject, mergePatch } from '../lib/json.js';
import { pathOf, read } from '../lib/k8s.js';
import { merge } from '../lib/merge.js';
import { metadataFaults } from './causes.js';

const SERVER_METADATA = ['managedFields', 'resourceVersion', 'uid', 'generation', 'creationTimestamp', 'selfLink'];
/** An operator may write the status between our read and our write, more than once. */
const ATTEMPTS = 5;

/** Nothing was saved, because the object is no longer what the user edited. */
export class EditConflict extends Error {
  /** @param {Json} live Null if the object has been deleted. @param {Clash[]} clashes */
  constructor(live, clashes) {
    super('The object has changed since the editor was opened.');
    this.live = live;
    this.clashes = clashes;
  }
}

/** A copy without what the server and the operator write. @param {Json} object */
export function editable(object) {
  const copy = structuredClone(object);
  if (!isObject(copy.metadata)) copy.metadata = {};
  delete copy.status;
  for (const key of SERVER_METADATA) delete copy.metadata[key];
  return copy;
}

/** @param {boolean} dryRun */
const query = (dryRun) => `?fieldValidation=Strict&fieldManager=olm-console${dryRun ? '&dryRun=All' : ''}`;

/** Refuses an object as the server would, with a cause for each field. @param {Kind} kind @param {Json} object */
function checkMetadata(kind, object) {
  const causes = metadataFaults(object, kind.namespaced);
  if (causes.length) throw new ApiError(422, { details: { causes } });
}

/** @param {Kind} kind @param {Json} object @param {boolean} dryRun */
export function create(kind, object, dryRun) {
  checkMetadata(kind, object);
  const namespace = String(object.metadata?.namespace ?? '');
  return request('POST', pathOf(kind, namespace) + query(dryRun), object);
}

/**
 * Applies the user's changes to the object as it is now, or throws an EditConflict.
 * @param {Kind} kind @param {Json} original As it was read for editing. @param {Json} edited @param {boolean} dryRun
 */
export async function update(kind, original, edited, dryRun) {
  checkMetadata(kind, edited);
  const { namespace, name, uid } = original.metadata;

  for (let attempt = 1; ; attempt++) {
    const live = await read(kind, namespace, name).catch(tolerate(404));
    if (!live) throw new EditConflict(null, []);

    const theirs = editable(live);
    const { merged, clashes } = merge({ base: editable(original), mine: edited, theirs }, 'mine');
    if (clashes.length > 0 || live.metadata.uid !== uid) throw new EditConflict(live, clashes);

    // The server refuses the patch if the object is no longer at the version that was just compared.
    const patch = /** @type {Json} */ (mergePatch(theirs, merged));
    patch.metadata = { ...patch.metadata, resourceVersion: live.metadata.resourceVersion };
    try {
      return await request('PATCH', pathOf(kind, namespace, name) + query(dryRun), patch, {
        'Content-Type': 'application/merge-patch+json',
      });
    } catch (error) {
      if (!hasStatus(error, 404, 409) || attempt === ATTEMPTS) throw error;
    }
  }
}
