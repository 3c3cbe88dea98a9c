// The versions that an operator has had, and those that were planned for it.
/** @import { HistoryEntry, Installed, Tone } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { age, inWords } from '../lib/format.js';
import { live } from './live.js';
import { empty } from './states.js';
import { badge, muted, table } from './widgets.js';

/** @type {Map<string, Tone>} */
const TONES = new Map([
  ['Complete', 'good'],
  ['Failed', 'bad'],
  ['Blocked', 'bad'],
  ['Awaiting approval', 'warn'],
  ['Rolled back', 'warn'],
]);

/** @param {HistoryEntry} entry */
const row = ({ bundles, backFrom, outcome, approval, approvedBy, approvedAt, created }) => [
  [h('b', {}, inWords(bundles)), muted(backFrom ? `Back from ${backFrom}` : approval && `${approval} approval`)],
  badge(TONES.get(outcome) ?? 'plain', outcome),
  age(created),
  approvedBy && [approvedBy, muted(age(approvedAt))],
];

/** @param {HistoryEntry[]} entries Oldest first. */
const historyTable = (entries) =>
  entries.length
    ? table(['Bundle', 'Outcome', 'Started', 'Approved by'], entries.toReversed().map(row))
    : empty('No history yet');

/** @param {AbortSignal} signal @param {Installed} item */
export const historyPanel = (signal, item) => live(signal, () => api.history(item), historyTable).node;
