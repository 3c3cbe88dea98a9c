// How an installed operator is doing, in the words that the command line uses too.
/** @import { Installed, StatusTone, Tone } from '../lib/types.js' */
import { hintLine, notice } from './states.js';
import { badge } from './widgets.js';

/** @type {Record<StatusTone, Tone>} */
const TONES = { good: 'good', busy: 'info', attention: 'warn', bad: 'bad' };

/** @param {{tone: StatusTone}} item */
export const toneOf = (item) => TONES[item.tone];

/** @param {{status: string, tone: StatusTone}} item An operator or a catalog. */
export const statusBadge = (item) => badge(toneOf(item), item.status);

/**
 * What to say of a package's installs beside the version on offer. Trouble comes first, and only what runs is green.
 * @param {Installed[]} installs @param {string} offered
 */
export function installsBadge(installs, offered) {
  const shown = installs.find((item) => item.tone === 'bad') ?? installs.find((item) => item.runs) ?? installs[0];
  if (!shown) return null;
  if (!shown.runs || shown.tone === 'bad') return statusBadge(shown);

  return badge('good', shown.version === offered ? 'Installed' : `${shown.version} installed`);
}

/** @param {Installed} item */
export const causeNotice = (item) => item.cause && notice(toneOf(item), item.status, item.cause, hintLine(item.hint));
