// Searching and filtering the hub's packages.
/** @import { Tile } from '../lib/types.js' */
import { catalogKey, catalogLabels } from '../lib/catalog.js';
import { titleOf } from '../lib/operator.js';

export const CAPABILITIES = ['Basic Install', 'Seamless Upgrades', 'Full Lifecycle', 'Deep Insights', 'Auto Pilot'];

export const FACETS = /** @type {const} */ ([
  { key: 'catalog', title: 'Catalog' },
  { key: 'installed', title: 'State' },
  { key: 'category', title: 'Category' },
  { key: 'capability', title: 'Capability level' },
  { key: 'provider', title: 'Provider' },
]);

export const INSTALL_STATES = { yes: 'Installed', unready: 'Waiting or failing', no: 'Not installed' };

/** @typedef {(typeof FACETS)[number]['key']} FacetKey */
/** @typedef {Map<FacetKey, Set<string>>} Chosen */
/** @typedef {Map<FacetKey, Map<string, number>>} Counts */
/** @typedef {{tile: Tile, catalogLabel: string, title: string, names: string, text: string, values: Record<FacetKey, string[]>}} Item */

/** The level from 1 to 5, or 0 for any other text. @param {string} capability */
export const levelOf = (capability) =>
  CAPABILITIES.findIndex((level) => level.toLowerCase() === capability.toLowerCase()) + 1;

/** @param {Tile} tile @param {string} catalogLabel @returns {Item} */
function toItem(tile, catalogLabel) {
  const title = titleOf(tile).toLowerCase();
  const names = `${title} ${tile.name.toLowerCase()}`;
  const text = [
    names,
    tile.summary,
    tile.provider,
    tile.keywords,
    tile.categories,
    tile.provides.map((provided) => provided.kind),
  ];
  const values = {
    catalog: [catalogKey(tile)],
    installed: [],
    category: [...new Set(tile.categories)].filter(Boolean),
    capability: [CAPABILITIES[levelOf(tile.capabilities) - 1] ?? tile.capabilities].filter(Boolean),
    provider: [tile.provider].filter(Boolean),
  };
  return { tile, catalogLabel, title, names, text: text.flat().join(' ').toLowerCase(), values };
}

/** @param {Tile[]} tiles */
export function toItems(tiles) {
  const labels = catalogLabels(tiles);
  return tiles.map((tile) => toItem(tile, labels.get(catalogKey(tile)) ?? ''));
}

/**
 * A match has every word, and one of the chosen values of each facet. Matches by name come first. A facet's counts
 * ignore its own choices, so that they say what ticking one more box would add.
 * @param {Item[]} items @param {string} query @param {Chosen} chosen
 */
export function filterItems(items, query, chosen) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  /** @type {Counts} */
  const counts = new Map(FACETS.map(({ key }) => [key, new Map()]));
  const matches = items.filter(({ text, values }) => {
    if (!words.every((word) => text.includes(word))) return false;
    const failed = [...chosen].filter(
      ([key, wanted]) => wanted.size && !values[key].some((value) => wanted.has(value)),
    );
    for (const [key, tally] of counts) {
      if (failed.some(([other]) => other !== key)) continue;
      for (const value of values[key]) tally.set(value, (tally.get(value) ?? 0) + 1);
    }
    return !failed.length;
  });
  /** @param {Item} item */
  const rank = ({ title, names }) =>
    title.startsWith(words.join(' ')) ? 0 : words.every((word) => names.includes(word)) ? 1 : 2;
  return { matches: matches.sort((a, b) => rank(a) - rank(b)), counts };
}
