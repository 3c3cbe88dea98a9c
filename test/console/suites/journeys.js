// One operator's whole life, from the hub to its uninstall, in each of the three ways that a cluster is used.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import { audit } from '../support/browser.js';
import { eventually, startCluster, startConsole } from '../support/cluster.js';
import { journeyOperator, writeCatalog } from '../support/fixtures.js';
import {
  admin,
  button,
  cluster,
  confirm,
  field,
  heading,
  holds,
  link,
  open,
  scratch,
  see,
  tab,
  seeStatus,
  section,
  tile,
  unfold,
  visit,
} from '../support/harness.js';

/**
 * @typedef {object} Way
 * @property {string} name The package, which is installed into a namespace of the same name.
 * @property {object} cluster
 * @property {string} catalog As the catalogs page names it.
 * @property {string} owner The kind that stands for the install.
 * @property {boolean} isClusterAdmin
 */

async function findInHub(page, { name, catalog, isClusterAdmin }) {
  await section(page, 'Catalogs').click();
  const row = page.getByRole('row', { name: `${catalog} · OLM` });
  await see(row, /^Ready$/);
  assert.equal(await button(row, `Remove ${catalog}`).count(), isClusterAdmin ? 1 : 0);
  await audit(page, `${name}-catalogs`);

  await row.getByRole('link').click();
  await page.getByRole('searchbox').fill(name);
  await tile(page, name).locator('.avatar.pictured').waitFor();
  await link(page, name).click();
  await tab(page, 'Rights').click();
  await see(page.getByRole('tabpanel'), 'secrets');
}

async function installPinned(page, { name, owner, cluster }) {
  await link(page, 'Install…').click();
  await field(page, 'Version').selectOption('1.0.0');
  await page.getByRole('radio', { name: 'Manual' }).check();
  await page.getByRole('row', { name: `${name} 1.0.0 stable` }).waitFor();
  await page.locator('.preview:not([aria-busy])').waitFor();
  await see(page, `${owner} ${name}`);
  await see(page.locator('.notice.warn'), /Secrets/);
  await audit(page, `${name}-install`);

  await button(page, 'Install').click();
  await heading(page, `${name} is installed`).waitFor();
  const { spec } = await cluster.get(`${owner} ${name} -n ${name}`);
  assert.equal(spec.version ?? spec.source.catalog.version, '1.0.0');

  await visit(page, `hub?q=${name}`);
  await see(tile(page, name).locator('.badge.good'), '1.0.0 installed');
}

async function createInstance(page, { name }) {
  await section(page, 'Installed').click();
  await link(page, name).click();
  await link(page, 'Create instance of Widget').click();
  await field(page, 'Name').fill('one');
  await page.locator('[data-path="spec.size"] input').fill('2');
  await unfold(page, 'More fields');
  // Only the schema knows these values, and an admin of one namespace may not read the CRD.
  await page.locator('[data-path="spec.tier"] select').selectOption('gold');
  await button(page, 'Create').click();
  await heading(page, 'one').waitFor();
  await link(page.getByRole('navigation', { name: 'Breadcrumb' }), name).click();
}

async function approveUpgrade(page) {
  await heading(page, 'The upgrade awaits approval').waitFor();
  await button(page, 'Approve…').click();
  await see(page.getByRole('dialog').getByRole('table'), '1.1.0');
  await confirm(page, 'Approve');
  await seeStatus(page, 'Ready', '1.1.0');
}

async function upgrade(page, { name }) {
  await button(page, 'Upgrade…').click();
  await field(page, 'Version').selectOption('');
  await see(page.getByRole('dialog'), 'from 1.0.0');
  await see(page.getByRole('dialog'), 'nodes');
  await audit(page, `${name}-upgrade`);
  await confirm(page, 'Apply');
  await approveUpgrade(page);
}

async function rollBackAndRetry(page, { name }) {
  await button(page, 'Roll back…').click();
  await confirm(page, 'Roll back');
  await seeStatus(page, '(Ready|Rolled back)', '1.0.0');
  await see(page, `${name}.v1.1.0 is rejected`);
  await tab(page, 'History').click();
  await see(page.getByRole('tabpanel'), `${name}.v1.1.0`);
  await audit(page, `${name}-rejected`);

  await section(page, 'Installed').click();
  const row = page.getByRole('row', { name: `${name} · OLM` });
  await see(row, /^Rejected$/);
  assert.doesNotMatch(await row.textContent(), /available/);

  await link(row, name).click();
  await button(page, 'Retry…').click();
  await see(page.getByRole('dialog').getByRole('table'), '1.1.0');
  await confirm(page, 'Retry');

  // An approval that was given before may still hold.
  const asks = heading(page, 'The upgrade awaits approval');
  await asks.or(page.getByText(/Ready\s+1\.1\.0 in namespace/)).waitFor();
  if (await asks.isVisible()) await approveUpgrade(page);
}

async function startFromExample(page) {
  await tab(page, 'Provided APIs').click();
  await link(page, 'Create instance of Widget').click();
  await holds(field(page, 'Colour'), /^red$/);
  await link(page, 'Cancel').click();
}

async function uninstall(page, { name, owner, cluster }) {
  await button(page, 'Uninstall…').click();
  await see(page.getByRole('dialog'), `${owner} `);
  await confirm(page, 'Uninstall');
  await heading(page, 'Installed operators').waitFor();

  await eventually(async () => assert.deepEqual((await cluster.get(`deployments -n ${name}`)).items, []));
  assert.equal(await cluster.kubectl(`get ${owner} ${name} -n ${name} --ignore-not-found`), '');
  assert.equal((await cluster.get(`widgets.${name}.example.com one -n ${name}`)).spec.tier, 'gold');
}

/** @param {Way} way */
async function travel(t, server, way) {
  const page = await open(t, '', server);
  for (const step of [
    findInHub,
    installPinned,
    createInstance,
    upgrade,
    rollBackAndRetry,
    startFromExample,
    uninstall,
  ]) {
    await step(page, way);
  }
}

test('the whole journey, through v0', async (t) => {
  await travel(t, admin, {
    name: 'classic',
    cluster,
    catalog: 'olm/samples',
    owner: 'Subscription',
    isClusterAdmin: true,
  });
});

test('the whole journey, as an admin of one namespace', async (t) => {
  const server = await startConsole(await cluster.namespaceAdmin('tenant'));
  t.after(server.stop);

  await travel(t, server, {
    name: 'tenant',
    cluster,
    catalog: 'olm/samples',
    owner: 'Subscription',
    isClusterAdmin: false,
  });
});

describe('a cluster with only a ClusterCatalog', () => {
  let own;
  let server;

  // A hook would start it even when these tests are not among those chosen.
  async function startOnce() {
    if (server) return;
    own = await startCluster(scratch, ['--cluster-catalogs', writeCatalog(scratch, 'only', journeyOperator('modern'))]);
    server = await startConsole(own.kubeconfig);
  }
  after(() => Promise.all([server?.stop(), own?.stop()]));

  test('the whole journey, through v1', async (t) => {
    await startOnce();
    await travel(t, server, {
      name: 'modern',
      cluster: own,
      catalog: 'only',
      owner: 'ClusterExtension',
      isClusterAdmin: true,
    });
  });

  test('a stopped daemon is named as such', async (t) => {
    await startOnce();
    own.stopDaemon();

    const page = await open(t, 'catalogs', server);
    await see(page.locator('.notice'), 'The OLM daemon is not answering');
    await page.getByRole('table').waitFor();
    await audit(page, 'daemon-stopped-notice');

    await section(page, 'Hub').click();
    await heading(page, 'The OLM daemon is not answering').waitFor();
    await audit(page, 'daemon-stopped');
  });
});
