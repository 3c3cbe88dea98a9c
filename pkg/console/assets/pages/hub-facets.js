// The hub's filter checkboxes.
/** @import { Chosen, Counts, FacetKey, Item } from './hub-filter.js' */
import { fill, h } from '../lib/dom.js';
import { button, muted } from '../ui/widgets.js';
import { FACETS, filterItems, INSTALL_STATES, levelOf } from './hub-filter.js';

const SHOWN = 6;

/** @typedef {{value: string, label: string}} Option */

/** A facet's values, the commonest first. @param {FacetKey} key @param {Item[]} items @param {Set<string>} chosen @returns {Option[]} */
function optionsOf(key, items, chosen) {
  if (key === 'installed') return Object.entries(INSTALL_STATES).map(([value, label]) => ({ value, label }));

  const totals = filterItems(items, '', new Map()).counts.get(key) ?? new Map();
  const rank = (/** @type {string} */ value) =>
    key === 'capability' ? levelOf(value) || Infinity : -(totals.get(value) ?? 0);
  const labelOf = (/** @type {string} */ value) =>
    (key === 'catalog' && items.find((item) => item.values.catalog.includes(value))?.catalogLabel) || value;

  const values = [...new Set([...totals.keys(), ...chosen])];
  values.sort((a, b) => rank(a) - rank(b) || a.localeCompare(b));
  return values.map((value) => ({ value, label: labelOf(value) }));
}

/** @param {Option} option @param {Set<string>} chosen @param {() => void} changed */
function optionRow({ value, label }, chosen, changed) {
  const onchange = () => {
    if (!chosen.delete(value)) chosen.add(value);
    changed();
  };
  const box = h('input', { type: 'checkbox', onchange });
  const tally = h('span', { class: 'tally', 'aria-hidden': 'true' });
  const node = h('label', { class: 'choice' }, box, h('span', { title: label }, label), tally);
  return { value, box, tally, node, hits: 0 };
}

/** @param {string} title @param {Option[]} options @param {Set<string>} chosen @param {() => void} changed */
function facet(title, options, chosen, changed) {
  const rows = options.map((option) => optionRow(option, chosen, changed));
  const list = h('div');
  const more = button('', toggle, 'quiet small');
  const legend = h('legend', {}, title);
  const node = h('fieldset', { hidden: !rows.length }, legend, list, rows.length > SHOWN && more);
  let expanded = false;

  function toggle() {
    expanded = !expanded;
    arrange();
  }

  /** Values with no hits sink below the rest, so that the few in sight are those worth choosing. */
  function arrange() {
    const ordered = rows.toSorted((a, b) => Number(b.hits > 0) - Number(a.hits > 0));

    for (const [at, row] of ordered.entries()) {
      row.node.hidden = !expanded && at >= SHOWN && !chosen.has(row.value);
      // A row that is in its place is left there, since moving it would take the focus from it.
      if (list.children[at] !== row.node) list.insertBefore(row.node, list.children[at] ?? null);
    }

    more.textContent = expanded ? 'Show fewer' : `Show all ${rows.length}`;
    more.ariaExpanded = String(expanded);
  }

  return {
    node,
    /** @param {Map<string, number>} [counts] */
    update(counts) {
      for (const row of rows) {
        row.hits = counts?.get(row.value) ?? 0;
        row.box.checked = chosen.has(row.value);
        row.tally.textContent = String(row.hits);
        row.node.classList.toggle('muted', row.hits === 0);
      }
      arrange();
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
