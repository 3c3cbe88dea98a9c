// Shows why an edit was not saved, and lets the user decide whose values stay.
/** @import { Json } from '../lib/types.js' */
/** @import { Side } from '../lib/merge.js' */
/** @import { EditConflict } from './save.js' */
import { h } from '../lib/dom.js';
import { stringify } from '../lib/json.js';
import { notice } from '../ui/states.js';
import { button, table } from '../ui/widgets.js';

const KEPT = 'Nothing was saved, and your draft is as you left it.';

/** @param {Json} value */
const shown = (value) => (value === undefined ? 'removed' : h('code', {}, stringify(value)));

/**
 * @param {EditConflict} conflict
 * @param {Json} original As it was read for editing.
 * @param {(winner: Side) => unknown} resolve Moves the draft onto the live object.
 */
export function conflictNotice({ live, clashes }, original, resolve) {
  const { name, uid } = original.metadata;
  if (!live) return notice('bad', `Conflict: ${name} was deleted while you edited it`, KEPT);

  const event = live.metadata.uid === uid ? 'changed by someone else' : 'deleted and made again';
  const title = `Conflict: ${name} was ${event} while you edited it`;
  if (clashes.length === 0) {
    const carryOver = button('Carry my changes over', () => resolve('mine'));
    return [notice('bad', title, KEPT), h('div', { class: 'actions' }, carryOver)];
  }

  const rows = clashes.map(({ path, mine, theirs }) => [h('code', {}, path.join('.')), shown(theirs), shown(mine)]);
  const differences = h(
    'div',
    { class: 'clashes', role: 'group', 'aria-label': 'Fields that you both changed', tabindex: 0 },
    table(['Field', 'Theirs', 'Yours'], rows),
  );
  const choices = h(
    'div',
    { class: 'actions' },
    button('Use their values', () => resolve('theirs')),
    button('Keep my values', () => resolve('mine')),
  );
  return [notice('bad', title, `${KEPT} You both changed these fields.`), differences, choices];
}
