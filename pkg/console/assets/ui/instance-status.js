// How an instance is doing. Operators share no rule for saying that, so this reads the usual ones.
/** @import { Json, Tone } from '../lib/types.js' */
import { words } from '../lib/format.js';
import { isObject } from '../lib/json.js';
import { badge } from './widgets.js';

/** Types of condition that mean trouble while they are true. @type {Map<string, Tone>} */
const TROUBLES = new Map([
  ['Failed', 'bad'],
  ['Failure', 'bad'],
  ['Error', 'bad'],
  ['Stalled', 'bad'],
  ['NotReady', 'warn'],
  ['Unavailable', 'warn'],
  ['Degraded', 'warn'],
]);
const READINESS = ['Ready', 'Available'];

/** @param {Json} instance @returns {Json[]} */
export const conditionsOf = ({ status }) =>
  Array.isArray(status?.conditions) ? status.conditions.filter(isObject) : [];

/** @param {Json} condition */
const isTrue = ({ status }) => String(status).toLowerCase() === 'true';

/** @param {Json} instance @returns {{tone: Tone, text: string}} */
function statusOf(instance) {
  if (instance.metadata.deletionTimestamp) return { tone: 'warn', text: 'Deleting' };

  const conditions = conditionsOf(instance);
  const trueTypes = conditions.filter(isTrue).map((condition) => String(condition.type));
  for (const [type, tone] of TROUBLES) {
    if (trueTypes.includes(type)) return { tone, text: words(type) };
  }

  const readiness = conditions.find((condition) => READINESS.includes(condition.type));
  if (readiness && isTrue(readiness)) return { tone: 'good', text: readiness.type };
  if (readiness) return { tone: 'warn', text: `Not ${readiness.type.toLowerCase()}` };

  const phase = [instance.status?.phase, instance.status?.state].find((value) => value && typeof value === 'string');
  if (phase) return { tone: 'plain', text: phase };
  if (trueTypes.length) return { tone: 'plain', text: words(trueTypes[trueTypes.length - 1]) };

  const hasStatus = Object.keys(instance.status ?? {}).length > 0;
  return { tone: 'plain', text: hasStatus ? 'Unknown' : 'No status' };
}

/** @param {Json} instance */
export function instanceBadge(instance) {
  const { tone, text } = statusOf(instance);
  return badge(tone, text);
}
