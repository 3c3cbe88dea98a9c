import assert from 'node:assert/strict';
import { test } from 'node:test';
import { audit } from '../support/browser.js';
import { button, cluster, confirm, field, open, see, tile, visit } from '../support/harness.js';

async function fillIn(page, name, image) {
  await button(page, 'Add catalog').click();
  await field(page, 'Name').fill(name);
  await field(page, 'Image').fill(image);
}

test('catalogs are added and removed, and show their status and age', async (t) => {
  const { image } = (await cluster.get('catalogsource samples -n olm')).spec;
  const page = await open(t, 'catalogs');
  const row = (name) => page.getByRole('row', { name: `olm/${name}` });
  await fillIn(page, 'samples', `${cluster.registry}/other:latest`);
  await button(page, 'Add').click();
  await see(page.getByRole('alert'), 'exists with another image');
  await audit(page, 'catalog-dialog');
  await field(page, 'Name').fill('second');
  await field(page, 'Image').fill(image);
  await confirm(page, 'Add');
  await see(row('second'), /^Ready$/);
  await see(row('second'), /just now|minute/);

  await fillIn(page, 'missing', `${cluster.registry}/missing:latest`);
  await confirm(page, 'Add');
  await row('missing').locator('[data-label=Status] .muted').waitFor();
  await audit(page, 'catalogs');

  for (const name of ['second', 'missing']) {
    await button(page, `Remove olm/${name}`).click();
    await confirm(page, 'Remove');
    await row(name).waitFor({ state: 'detached' });
    assert.equal(await cluster.kubectl(`get catalogsource ${name} -n olm --ignore-not-found`), '');
  }
});

test('catalogs of one name stay apart, and removing one names what came from it', async (t) => {
  const { image } = (await cluster.get('catalogsource samples -n olm')).spec;
  await cluster.makeNamespace('twin');
  const page = await open(t, 'catalogs');
  await fillIn(page, 'samples', image);
  await field(page, 'Namespace').fill('twin');
  await confirm(page, 'Add');
  await cluster.install('twin', { sourceNamespace: 'twin' });

  await visit(page, 'hub?q=twin');
  const tileFrom = (label) => tile(page, 'twin').filter({ hasText: label });
  await see(tileFrom('samples (twin)'), 'Installed');
  assert.equal(await tileFrom('samples (olm)').locator('.badge').count(), 0);
  await page.getByRole('checkbox', { name: 'samples (olm)' }).check();
  await tileFrom('samples (twin)').waitFor({ state: 'detached' });

  await visit(page, 'catalogs');
  await button(page, 'Remove twin/samples').click();
  await see(page.getByRole('dialog'), 'twin in namespace twin');
  await audit(page, 'catalog-remove');
  await confirm(page, 'Remove');
  assert.equal(await cluster.kubectl('get catalogsource samples -n twin --ignore-not-found'), '');
  assert.notEqual(await cluster.kubectl('get catalogsource samples -n olm --ignore-not-found'), '');
});
