// Tells catalogs apart. Two CatalogSources may share a name across namespaces, and a ClusterCatalog may have it too.
/** @import { Tile } from './types.js' */

/** `NAMESPACE/NAME` of a CatalogSource, or `NAME` of a ClusterCatalog. @param {{catalog: string, catalogNamespace: string}} offer */
export const catalogKey = ({ catalog, catalogNamespace }) => [catalogNamespace, catalog].filter(Boolean).join('/');

/** What to call each catalog, by its key. Where several have one title, each gains its place. @param {Tile[]} tiles */
export function catalogLabels(tiles) {
  const samples = new Map(tiles.map((tile) => [catalogKey(tile), tile]));
  const titleOf = (/** @type {Tile} */ tile) => tile.catalogDisplayName || tile.catalog;

  /** @type {Map<string, string>} */
  const labels = new Map();
  for (const [key, tile] of samples) {
    const namesakes = [...samples.values()].filter((other) => other !== tile && titleOf(other) === titleOf(tile));
    const sharesNamespace = namesakes.some((other) => other.catalogNamespace === tile.catalogNamespace);
    const place = sharesNamespace ? key : tile.catalogNamespace || 'cluster';

    labels.set(key, namesakes.length ? `${titleOf(tile)} (${place})` : titleOf(tile));
  }
  return labels;
}
