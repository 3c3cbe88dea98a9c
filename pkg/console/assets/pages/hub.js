// The hub: every package of every catalog, as tiles.
/** @import { Child, Installed, Page } from '../lib/types.js' */
/** @import { Item } from './hub-filter.js' */
import { api, hasStatus } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { distinctApis, isInstallOf, titleOf } from '../lib/operator.js';
import { href, packageRef, remember } from '../lib/route.js';
import { icon } from '../ui/icons.js';
import { installsBadge } from '../ui/operator-status.js';
import { empty } from '../ui/states.js';
import { badge, button, linkButton, muted, pageHeader, tileAvatar } from '../ui/widgets.js';
import { facetPanel } from './hub-facets.js';
import { FACETS, filterItems, toItems } from './hub-filter.js';

// Tiles are added this many a frame, so that typing never waits for all of them.
const BATCH = 36;
const ALPHABET = new Intl.Collator('en', { ignorePunctuation: true });

/** The values of a package in the State facet. @param {Installed[]} installs */
function installStates(installs) {
  const states = installs.map((install) => (install.runs ? 'yes' : 'unready'));
  return states.length ? [...new Set(states)] : ['no'];
}

/** @param {Item} item @param {Child} installs The place for the badge of its installs. */
function tileView({ tile, catalogLabel }, installs) {
  const title = titleOf(tile);
  const kinds = distinctApis(tile.provides)
    .map((provided) => provided.kind)
    .join(', ');
  return h(
    'li',
    { class: 'tile' },
    h(
      'div',
      { class: 'heading' },
      tileAvatar(tile),
      h(
        'div',
        {},
        h('h2', {}, h('a', { href: href('package', packageRef(tile)) }, title)),
        muted(tile.provider || tile.name),
      ),
    ),
    h('p', { class: 'summary' }, tile.summary || (kinds && `Provides ${kinds}`)),
    h(
      'div',
      { class: 'tile-foot' },
      h('span', { class: 'muted' }, [tile.version, catalogLabel].filter(Boolean).join(' · ')),
      tile.deprecated && badge('warn', 'Deprecated'),
      installs,
    ),
  );
}

/** @type {Page} */
export default async function hub(params, signal) {
  // Asked for first, since the server shares this listing with the request for installs.
  const packages = api.packages();
  const installs = api.installed();
  installs.catch(() => {}); // Handled below, once the tiles are up.
  const items = toItems(await packages).sort((a, b) => ALPHABET.compare(a.title, b.title));
  const header = pageHeader({
    title: 'Operator hub',
    subtitle: 'Find and install operators from the catalogs of this cluster.',
    actions: linkButton('Install a Helm chart…', href('chart')),
  });
  if (!items.length) {
    const text = 'Add a catalog, or check that the ones you have are ready.';
    return [header, empty('No packages on offer', text, linkButton('Go to catalogs', href('catalogs'), 'primary'))];
  }

  const chosen = new Map(FACETS.map(({ key }) => [key, new Set(params.getAll(key))]));
  const search = h('input', {
    type: 'search',
    value: params.get('q'),
    placeholder: 'Search by name, keyword or API',
    'aria-label': 'Search packages',
    oninput: changed,
  });
  const facets = facetPanel(items, chosen, changed);
  const total = h('p', { class: 'muted', role: 'status' });
  const clear = button('Clear filters', clearFilters, 'quiet small');
  const grid = h('ul', { class: 'tiles', 'aria-label': 'Packages' });
  const nothing = empty('No package matches', 'Try fewer words, or clear the filters.');
  /** @type {Map<Item, HTMLElement>} */
  const views = new Map();
  // Installs arrive after the tiles. Drawing those again would move the page, so each has a place for its badge.
  const badges = new Map(items.map((item) => [item, h('span', { class: 'installs' })]));
  let rest = 0;
  let hasInstalls = false;

  function draw() {
    const { matches, counts } = filterItems(items, search.value, chosen);
    /** @param {number} from */
    const tiles = (from) =>
      matches.slice(from, from + BATCH).map((item) => {
        const view = views.get(item) ?? tileView(item, badges.get(item));
        views.set(item, view);
        return view;
      });
    const more = () => {
      grid.append(...tiles(grid.childElementCount));
      if (grid.childElementCount < matches.length) rest = requestAnimationFrame(more);
    };
    fill(grid, tiles(0));
    cancelAnimationFrame(rest);
    rest = requestAnimationFrame(() => (rest = requestAnimationFrame(more)));
    nothing.hidden = matches.length > 0;
    clear.hidden = !search.value && ![...chosen.values()].some((values) => values.size);
    total.textContent = `${clear.hidden ? '' : `${matches.length} of `}${count(items.length, 'package')}`;
    facets.update(counts);
  }

  function changed() {
    // A state that is chosen before the installs have arrived matches nothing until then.
    if (!hasInstalls) marked.then(draw);
    remember({ q: search.value, ...Object.fromEntries([...chosen].map(([key, values]) => [key, [...values]])) });
    draw();
  }

  function clearFilters() {
    search.value = '';
    for (const values of chosen.values()) values.clear();
    changed();
    search.focus();
  }

  /** @param {KeyboardEvent} event */
  function focusSearch(event) {
    if (event.key !== '/' || event.target === search) return;
    event.preventDefault();
    search.focus();
  }

  const marked = installs.then(
    (installed) => {
      for (const [{ tile, values }, place] of badges) {
        const own = installed.filter((install) => isInstallOf(install, tile));
        values.installed = installStates(own);
        fill(place, installsBadge(own, tile.version));
      }
      hasInstalls = true;
      facets.update(filterItems(items, search.value, chosen).counts);
    },
    (error) => {
      chosen.get('installed')?.clear();
      facets.disable(
        'installed',
        hasStatus(error, 403) ? 'Forbidden: you may not list installed operators.' : error.message,
      );
    },
  );
  if (params.has('installed')) await marked;
  draw();
  addEventListener('keydown', focusSearch, { signal });

  const searchBox = h(
    'div',
    { class: 'search', role: 'search' },
    icon('search'),
    search,
    h('kbd', { 'aria-hidden': 'true' }, '/'),
  );
  const results = h('div', { class: 'results' }, h('div', { class: 'spread' }, total, clear), grid, nothing);
  return [header, h('div', { class: 'hub' }, searchBox, facets.node, results)];
}
