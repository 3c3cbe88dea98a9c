// The hub's filter checkboxes.
/** @import { Chosen, Counts, FacetKey, Item } from './hub-filter.js' */
import { fill, h } from '../lib/dom.js';
import { button, muted } from '../ui/widgets.js';
import { FACETS, filterItems, levelOf } from './hub-filter.js';

const SHOWN = 6;

/** A facet's values with their labels, the commonest first. @param {FacetKey} key @param {Item[]} items @param {Set<string>} chosen */
function optionsOf(key, items, chosen) {
  if (key === 'installed')
    return [
      ['yes', 'Installed'],
      ['no', 'Not installed'],
    ];
  const totals = filterItems(items, '', new Map()).counts.get(key) ?? new Map();
  const rank = (/** @type {string} */ value) =>
    key === 'capability' ? levelOf(value) || Infinity : -(totals.get(value) ?? 0);
  const label = (/** @type {string} */ value) =>
    (key === 'catalog' && items.find((item) => item.tile.catalog === value)?.tile.catalogDisplayName) || value;
  const values = [...new Set([...totals.keys(), ...chosen])];
  return values.sort((a, b) => rank(a) - rank(b) || a.localeCompare(b)).map((value) => [value, label(value)]);
}

/** @param {string} title @param {string[][]} options @param {Set<string>} chosen @param {() => void} changed */
function facet(title, options, chosen, changed) {
  const rows = options.map(([value, label]) => {
    const onchange = () => {
      if (!chosen.delete(value)) chosen.add(value);
      changed();
    };
    const box = h('input', { type: 'checkbox', onchange });
    const tally = h('span', { class: 'tally', 'aria-hidden': 'true' });
    return { value, box, tally, node: h('label', { class: 'choice' }, box, h('span', { title: label }, label), tally) };
  });
  let expanded = false;
  const fold = () => {
    rows.forEach(({ value, node }, at) => (node.hidden = !expanded && at >= SHOWN && !chosen.has(value)));
    more.textContent = expanded ? 'Show fewer' : `Show all ${rows.length}`;
    more.ariaExpanded = String(expanded);
  };
  const more = button(
    '',
    () => {
      expanded = !expanded;
      fold();
    },
    'quiet small',
  );
  fold();
  const legend = h('legend', {}, title);
  const node = h(
    'fieldset',
    { hidden: !rows.length },
    legend,
    rows.map((row) => row.node),
    rows.length > SHOWN && more,
  );
  return {
    node,
    /** @param {Map<string, number>} [counts] */
    update(counts) {
      for (const { value, box, tally } of rows) {
        box.checked = chosen.has(value);
        tally.textContent = String(counts?.get(value) ?? 0);
      }
    },
    /** @param {string} reason */
    disable: (reason) => fill(node, legend, muted(reason)),
  };
}

/** @param {Item[]} items @param {Chosen} chosen Changed in place. @param {() => void} changed */
export function facetPanel(items, chosen, changed) {
  const facets = new Map(
    FACETS.map(({ key, title }) => {
      const values = chosen.get(key) ?? new Set();
      return [key, facet(title, optionsOf(key, items, values), values, changed)];
    }),
  );
  const open = matchMedia('(min-width: 52rem)').matches;
  return {
    node: h(
      'details',
      { class: 'facets', open },
      h('summary', {}, 'Filters'),
      [...facets.values()].map((facet) => facet.node),
    ),
    /** @param {Counts} counts */
    update: (counts) => facets.forEach((facet, key) => facet.update(counts.get(key))),
    /** @param {FacetKey} key @param {string} reason */
    disable: (key, reason) => facets.get(key)?.disable(reason),
  };
}
