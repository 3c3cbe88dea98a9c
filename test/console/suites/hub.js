import assert from 'node:assert/strict';
import { test } from 'node:test';
import { audit } from '../support/browser.js';
import { eventually } from '../support/cluster.js';
import {
  button,
  cluster,
  field,
  heading,
  link,
  open,
  sample,
  see,
  tab,
  tile,
  visit,
  THREESCALE,
} from '../support/harness.js';

const titles = (page) => page.getByRole('list', { name: 'Packages' }).getByRole('link').allTextContents();
const shows = (page, expected) => eventually(async () => assert.deepEqual(await titles(page), expected));
const filter = (page, group, name) =>
  page.getByRole('group', { name: group }).getByRole('checkbox', { name, exact: true });

test('the hub searches and filters, and keeps its state in the URL', async (t) => {
  await cluster.install('toured');
  const page = await open(t);
  await link(page, THREESCALE).waitFor();
  await page.locator('.avatar.pictured').first().waitFor();
  const { items } = await cluster.get('packagemanifests -n olm');
  await eventually(async () => assert.equal((await titles(page)).length, items.length));
  await audit(page, 'hub');

  await page.getByRole('searchbox').pressSequentially('apimanager');
  await shows(page, [THREESCALE]);
  await filter(page, 'Provider', 'Red Hat').check();
  await filter(page, 'Category', 'Integration & Delivery').check();
  await page.reload();
  await shows(page, [THREESCALE]);
  assert.equal(await page.getByRole('searchbox').inputValue(), 'apimanager');
  assert.ok(await filter(page, 'Provider', 'Red Hat').isChecked());

  await filter(page, 'Capability level', 'Basic Install').check();
  const { y } = await heading(page, 'No package matches').boundingBox();
  assert.ok(y > 100, 'choosing a filter far down scrolled the results away');
  await audit(page, 'hub-empty');
  await button(page, 'Clear filters').click();
  await filter(page, 'State', 'Installed').check();
  await page.getByRole('searchbox').fill('toured');
  await shows(page, ['toured']);
  await filter(page, 'State', 'Installed').uncheck();
  await filter(page, 'State', 'Not installed').check();
  await shows(page, []);
});

test('a package is reached and read by keyboard', async (t) => {
  const page = await open(t);
  await link(page, THREESCALE).waitFor();
  await page.keyboard.press('/');
  await page.keyboard.type('3scale');
  await shows(page, [THREESCALE, 'APIcast']); // A match by name comes first.
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter'); // Folds the filters away.
  await page.keyboard.press('Tab');
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await heading(page, 'Supported Features').waitFor();
  await audit(page, 'package');

  await tab(page, 'Overview').press('ArrowRight');
  await field(page, 'Channel').selectOption('threescale-2.7');
  await page.getByRole('img', { name: 'Upgrade graph of channel threescale-2.7: 2 versions, 1 edge' }).waitFor();
  await audit(page, 'package-versions');
  await page.reload();
  await tab(page, 'Versions').press('ArrowRight');
  await see(page, 'MappingRule');
  await audit(page, 'package-apis');
  await page.keyboard.press('End');
  await see(page.getByRole('tabpanel'), 'secrets');
  await audit(page, 'package-rights');
});

test('a package shows its dependencies, and a missing one says so', async (t) => {
  const page = await open(t, `package?${sample('dependent')}&tab=apis`);
  await see(page.getByRole('tabpanel'), 'library');
  await visit(page, `package?${sample('absent')}`);
  await heading(page, 'Not found').waitFor();
  await audit(page, 'error');
});

test('the graph and the table show skips and skipRanges', async (t) => {
  const page = await open(t, `package?${sample('skipping')}&tab=versions`);
  await page.getByRole('row', { name: '2.0.0 1.2.0 >=1.1.0 <2.0.0' }).waitFor();
  await page.getByRole('row', { name: '1.2.0 1.1.0 1.0.0' }).waitFor();
  const edges = await page.locator('.graph .edge').evaluateAll((all) => all.map((it) => it.classList[1]));
  assert.deepEqual(edges, ['replaces', 'skips', 'replaces', 'replaces', 'range']);
});

test('the chosen theme outlasts a reload', async (t) => {
  const page = await open(t, 'catalogs');
  await button(page, 'Dark theme').click();
  await page.reload();
  await page.locator('html[data-theme=dark]').waitFor();
});

test('a package with no icon has initials, and its page has maintainers, links, image and date', async (t) => {
  const page = await open(t, 'hub?q=well-documented');
  const avatar = tile(page, 'well-documented').locator('.avatar');
  assert.equal(await avatar.evaluate((node) => getComputedStyle(node, '::before').content), '"WD"');
  assert.equal(await avatar.locator('img').count(), 0);

  await link(page, 'well-documented').click();
  assert.equal(await link(page, 'Ada').getAttribute('href'), 'mailto:ada@example.com');
  assert.equal(await link(page, 'Manual').getAttribute('href'), 'https://example.com/manual');
  assert.equal(await link(page, 'Repository').getAttribute('href'), 'https://example.com/source');
  await see(page, 'example.com/well-documented:1.0.0');
  await see(page, 'Mar 9, 2024');
});

test('the hub calls no install Installed that failed or never began', async (t) => {
  await cluster.subscribe('failed');
  await cluster.subscribe('unstarted', { installPlanApproval: 'Manual' });
  const page = await open(t, 'installed');
  await see(page.getByRole('row', { name: 'failed · OLM' }), 'Failing');
  await see(page.getByRole('row', { name: 'unstarted · OLM' }), 'Awaiting approval');

  await visit(page, 'hub?installed=unready');
  assert.deepEqual(await tile(page, 'failed').locator('.badge.bad').textContent(), 'Failing');
  assert.deepEqual(await tile(page, 'unstarted').locator('.badge').textContent(), 'Awaiting approval');
  await audit(page, 'hub-not-running');

  await link(page, 'failed').click();
  await see(page.locator('.badge.bad'), 'Failing');
  assert.equal(await page.locator('main .good').count(), 0);
});

test('Back keeps the hub’s scroll position, and a link starts at the top', async (t) => {
  const page = await open(t);
  const scrolled = () => page.evaluate(() => scrollY);
  await link(page, 'watched').scrollIntoViewIfNeeded();
  await link(page, 'watched').hover();
  const position = await scrolled();
  assert.ok(position > 2000, 'the tile must be beyond those that are drawn first');

  await link(page, 'watched').click();
  await link(page, 'Install…').waitFor();
  await page.goBack();
  await eventually(async () => assert.equal(await scrolled(), position));

  await visit(page, 'hub?catalog=olm/samples');
  await see(page, / of \d+ packages/);
  assert.equal(await scrolled(), 0);
});

test('filters with no hits sink below those that have some', async (t) => {
  const page = await open(t);
  const providers = page.getByRole('group', { name: 'Provider' }).locator('label:visible');
  await providers.first().waitFor();
  assert.doesNotMatch((await providers.allTextContents()).join(), /Kong/);

  await page.getByRole('searchbox').fill('kong');
  await see(providers.first(), 'Kong');
});
