// The rules for when an upgrade may begin, in words and in a dialog. An operator and the cluster have the same ones.
/** @import { Access, Child, Installed, Upgrades, UpgradeWindow } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { confirmDialog } from './dialog.js';
import { icon } from './icons.js';
import { field, select, suggest, textInput } from './inputs.js';
import { button, muted } from './widgets.js';

/** @param {UpgradeWindow} window */
const windowPhrase = ({ kind, schedule, duration, timeZone }) => [
  kind === 'Deny' ? 'Never from ' : 'Allowed from ',
  h('code', {}, schedule),
  ` for ${duration} (${timeZone || 'UTC'})`,
];

/** A phrase for each rule. @param {Upgrades} rules @returns {Child[]} */
export function rulePhrases({ windows = [], minimumAge, holdNewRights }) {
  return [
    ...windows.map(windowPhrase),
    minimumAge && `A version must have been on offer for ${minimumAge}`,
    holdNewRights !== undefined && (holdNewRights ? 'New rights need approval' : 'New rights need no approval'),
  ].filter(Boolean);
}

/** @param {UpgradeWindow} window Changed in place. @param {number} number @param {() => void} remove */
function windowFields(window, number, remove) {
  /** @param {'schedule' | 'duration' | 'timeZone'} key @param {string} placeholder */
  const text = (key, placeholder) =>
    textInput({
      value: window[key],
      placeholder,
      required: key !== 'timeZone',
      oninput: (event) => (window[key] = event.target.value.trim()),
    });
  /** @type {[string, string][]} */
  const kinds = [
    ['Allow', 'Allow upgrades'],
    ['Deny', 'Deny upgrades'],
  ];
  const zone = suggest(text('timeZone', 'UTC'), async () => Intl.supportedValuesOf('timeZone'));

  return h(
    'div',
    { class: 'member window', role: 'group', 'aria-label': `Window ${number}` },
    h(
      'div',
      { class: 'pair' },
      field(
        'Kind',
        select(kinds, window.kind, (kind) => (window.kind = kind)),
      ),
      field('Opens (cron)', text('schedule', '0 2 * * SAT')),
      field('Stays open for', text('duration', '4h')),
      field('Time zone', zone),
    ),
    button(icon('close'), remove, 'quiet square', `Remove window ${number}`),
  );
}

/** @param {UpgradeWindow[]} windows Changed in place. */
function windowList(windows) {
  const rows = h('div', { class: 'stack' });
  const adder = button([icon('plus'), 'Add a window'], add, 'small');

  function redraw() {
    fill(
      rows,
      windows.map((window, at) => windowFields(window, at + 1, () => remove(at))),
    );
  }

  function add() {
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    windows.push({ kind: 'Allow', schedule: '', duration: '', timeZone });
    redraw();
    rows.lastElementChild?.querySelector('select')?.focus();
  }

  /** @param {number} at */
  function remove(at) {
    windows.splice(at, 1);
    redraw();
    adder.focus();
  }

  redraw();
  return [rows, h('div', {}, adder)];
}

/**
 * @param {object} options
 * @param {string} options.title
 * @param {string} options.intro
 * @param {Installed | null} options.operator Null for the cluster.
 * @param {Upgrades} options.rules
 * @param {Access} options.needs
 */
export function rulesDialog({ title, intro, operator, rules, needs }) {
  const windows = structuredClone(rules.windows ?? []);
  const minimumAge = textInput({ value: rules.minimumAge, placeholder: operator ? 'As the cluster says' : 'None' });
  const newRights = select(
    [
      ['', operator ? 'As the cluster says' : 'Not set'],
      ['true', 'Wait for approval'],
      ['false', 'Go ahead'],
    ],
    String(rules.holdNewRights ?? ''),
  );

  const wanted = () => ({
    windows,
    minimumAge: minimumAge.value.trim(),
    holdNewRights: newRights.value ? newRights.value === 'true' : undefined,
  });

  confirmDialog({
    title,
    body: [
      muted(intro),
      windowList(windows),
      h(
        'div',
        { class: 'pair' },
        field('Minimum age', minimumAge, 'How long a version must be on offer, such as 72h.'),
        field('Upgrades with new rights', newRights, 'A new webhook counts too.'),
      ),
    ],
    verb: 'Save',
    needs,
    action: () => api.setRules(operator, rules, wanted()).then(() => 'Saved the upgrade rules'),
  });
}
