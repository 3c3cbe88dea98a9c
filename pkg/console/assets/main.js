// Starts the console, and shows the page that the URL names.
/** @import { Page } from './lib/types.js' */
import { api } from './lib/api.js';
import { byId, fill, h } from './lib/dom.js';
import { refreshAges } from './lib/format.js';
import { currentRoute, href } from './lib/route.js';
import { restoreScroll, saveScroll } from './lib/scroll.js';
import { acquireToken } from './lib/token.js';
import hub from './pages/hub.js';
import { daemonNotice } from './ui/daemon.js';
import { icon } from './ui/icons.js';
import { empty, failure, loading } from './ui/states.js';
import { setUpTheme } from './ui/theme.js';

/** @type {Map<string, {section: string, load: () => Promise<{default: Page}>}>} */
const PAGES = new Map([
  ['hub', { section: 'hub', load: async () => ({ default: hub }) }],
  ['package', { section: 'hub', load: () => import('./pages/package.js') }],
  ['install', { section: 'hub', load: () => import('./pages/install.js') }],
  ['chart', { section: 'hub', load: () => import('./pages/chart.js') }],
  ['progress', { section: 'installed', load: () => import('./pages/progress.js') }],
  ['installed', { section: 'installed', load: () => import('./pages/installed.js') }],
  ['operator', { section: 'installed', load: () => import('./pages/operator.js') }],
  ['values', { section: 'installed', load: () => import('./pages/values.js') }],
  ['instance', { section: 'installed', load: () => import('./pages/instance.js') }],
  ['editor', { section: 'installed', load: () => import('./pages/editor.js') }],
  ['catalogs', { section: 'catalogs', load: () => import('./pages/catalogs.js') }],
]);

const main = byId('main');
let visit = new AbortController();

async function show() {
  saveScroll();
  visit.abort();
  const { signal } = (visit = new AbortController());
  await acquireToken(show);
  if (signal.aborted) return;
  const { name, params } = currentRoute();
  const page = PAGES.get(name);
  for (const link of document.querySelectorAll('[data-section]')) {
    link.ariaCurrent = link.getAttribute('data-section') === page?.section ? 'page' : null;
  }
  showContext();
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
  fill(main, loading());

  let content;
  try {
    content = page
      ? await (await page.load()).default(params, signal)
      : empty('There is no such page', '', h('a', { class: 'button', href: href('hub') }, 'Go to the hub'), 'h1');
  } catch (error) {
    content = failure(error, show, 'h1');
  }
  if (signal.aborted) return;
  // The hub's pages fail without the daemon, and say so themselves.
  fill(main, page && page.section !== 'hub' && daemonNotice(signal), content);
  document.title = [main.querySelector('h1')?.textContent, 'OLM Console'].filter(Boolean).join(' · ');
  restoreScroll(signal);
  main.focus({ preventScroll: true });
}

async function showContext() {
  const chip = byId('context');
  // A failure here is the page's failure too, and the page shows it.
  const context = await api.context().catch(() => null);
  if (!context) return;
  fill(chip, icon('server'), h('span', {}, context.context || context.server));
  chip.title = context.server;
  chip.hidden = false;
}

setUpTheme(byId('theme'));
byId('skip').addEventListener('click', () => main.focus());
addEventListener('hashchange', show);
setInterval(refreshAges, 10_000);
show();
