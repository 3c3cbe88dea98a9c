import assert from 'node:assert/strict';
import { test } from 'node:test';
import { audit } from '../support/browser.js';
import { eventually } from '../support/cluster.js';
import { button, cluster, confirm, field, heading, link, open, see, seeStatus, visit } from '../support/harness.js';

const apiVersion = 'olm.operatorframework.io/v1';
const running = async () => (await cluster.get('clusterextension extension')).status.install.bundle.version;

test('beside Subscriptions, a ClusterExtension is listed, given an instance, rolled back and uninstalled', async (t) => {
  const { image } = (await cluster.get('catalogsource samples -n olm')).spec;
  const metadata = { name: 'extension' };
  const source = { sourceType: 'Catalog', catalog: { packageName: 'extension', version: '1.0.0' } };
  const page = await open(t, 'catalogs');
  await button(page, 'Add catalog').click();
  await field(page, 'Name').fill('modern');
  await field(page, 'Image').fill(image);
  await page.getByRole('radio', { name: 'ClusterCatalog' }).check();
  await confirm(page, 'Add');

  await cluster.apply(
    { apiVersion: 'v1', kind: 'Namespace', metadata },
    { apiVersion, kind: 'ClusterExtension', metadata, spec: { namespace: 'extension', source } },
  );
  await visit(page, 'installed');
  const row = page.getByRole('row', { name: 'extension · OLM v1' });
  await see(row, /^Ready$/);
  await see(row, 'pinned to 1.0.0');
  await see(row, 'Held back');
  await link(row, 'extension').click();
  await see(page, 'ClusterExtension extension');
  assert.equal(await button(page, 'Roll back…').count(), 0);

  await cluster.kubectl(
    'patch clusterextension extension --type=merge --patch={"spec":{"source":{"catalog":{"version":"1.1.0"}}}}',
  );
  await seeStatus(page, 'Ready', '1.1.0');
  await audit(page, 'extension');
  await button(page, 'Roll back…').click();
  await confirm(page, 'Roll back');
  await seeStatus(page, '(Ready|Rolled back)', '1.0.0');
  assert.equal(await running(), '1.0.0');

  await link(page, 'Create instance of Widget').click();
  await field(page, 'Name').fill('plain');
  await field(page, 'Size').fill('2');
  await button(page, 'Create').click();
  await heading(page, 'plain').waitFor();
  assert.deepEqual((await cluster.get('widgets.extension.example.com plain -n extension')).spec, { size: 2 });

  await link(page.getByRole('navigation', { name: 'Breadcrumb' }), 'extension').click();
  await button(page, 'Uninstall…').click();
  await see(page.getByRole('dialog'), '1 instance will stay');
  await confirm(page, 'Uninstall');
  await eventually(async () =>
    assert.deepEqual((await cluster.get('clusterextensions,deployments -n extension')).items, []),
  );
  assert.equal((await cluster.get('widgets.extension.example.com -n extension')).items.length, 1);

  await visit(page, 'catalogs');
  const catalog = page.getByRole('row', { name: 'modern · OLM v1' });
  await see(catalog, /^Ready$/);
  await button(catalog, 'Remove modern').click();
  await confirm(page, 'Remove');
  await catalog.waitFor({ state: 'detached' });
  assert.equal(await cluster.kubectl('get clustercatalog modern --ignore-not-found'), '');
});
