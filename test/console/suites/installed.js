import assert from 'node:assert/strict';
import { test } from 'node:test';
import { audit } from '../support/browser.js';
import { eventually } from '../support/cluster.js';
import {
  button,
  cluster,
  confirm,
  heading,
  installOf,
  link,
  open,
  see,
  seeStatus,
  tab,
  visit,
} from '../support/harness.js';

test('a waiting upgrade shows what it changes, is approved, and is rolled back', async (t) => {
  await cluster.install('upgraded', { installPlanApproval: 'Manual', startingCSV: 'upgraded.v1.0.0' });
  const page = await open(t, 'installed');
  await see(page.getByRole('row', { name: 'upgraded' }), 'Awaiting approval');
  await page.getByRole('row', { name: 'upgraded' }).locator('.avatar.pictured').waitFor();
  await audit(page, 'installed');
  await link(page, 'upgraded').click();
  await see(page, 'Cluster-wide rights');
  await see(page, 'nodes');
  await audit(page, 'operator-pending');
  await button(page, 'Approve…').click();
  await confirm(page, 'Approve');
  await seeStatus(page, 'Ready', '1.1.0');
  assert.equal((await cluster.get('csv upgraded.v1.1.0 -n upgraded')).status.phase, 'Succeeded');

  await tab(page, 'Events').click();
  await see(page.getByRole('tabpanel'), 'InstallSucceeded');
  await audit(page, 'operator-events');

  await button(page, 'Roll back…').click();
  await confirm(page, 'Roll back');
  await seeStatus(page, 'Ready', '1.0.0');
  assert.equal((await cluster.get('csv upgraded.v1.0.0 -n upgraded')).status.phase, 'Succeeded');
});

test('uninstalling previews what goes and what stays', async (t) => {
  await cluster.install('dependent');
  await cluster.apply({
    apiVersion: 'dependent.example.com/v1',
    kind: 'Widget',
    metadata: { name: 'one', namespace: 'dependent' },
  });
  const page = await open(t, 'installed?namespace=dependent');
  const dialog = page.getByRole('dialog');
  await link(page, 'library').click();
  await button(page, 'Uninstall…').click();
  await see(dialog, 'This would break dependent');
  await page.keyboard.press('Escape');

  await page.goBack();
  await link(page, 'dependent').click();
  await button(page, 'Uninstall…').click();
  await see(dialog, '1 instance will stay');
  await audit(page, 'uninstall');
  await dialog.getByRole('checkbox', { name: 'dependencies' }).check();
  await dialog.getByRole('checkbox', { name: 'CRDs' }).check();
  await see(dialog, 'will be deleted for good');
  await confirm(page, 'Uninstall');
  await heading(page, 'Installed operators').waitFor();
  await eventually(async () => {
    assert.deepEqual((await cluster.get('subscriptions,csv,deployments -n dependent')).items, []);
    assert.equal(await cluster.kubectl('get crd widgets.dependent.example.com --ignore-not-found'), '');
  });
});

test('an operator that is not installed says so', async (t) => {
  for (const route of ['operator', 'progress']) {
    await see(await open(t, `${route}?${installOf('absent')}`), 'absent is not installed');
  }
});

test('a purge that waits names the resource and its finalizer, and can be stopped', async (t) => {
  await cluster.install('purged');
  const widget = 'widgets.purged.example.com held -n purged';
  const metadata = { name: 'held', namespace: 'purged', finalizers: ['example.com/backup'] };
  await cluster.apply({ apiVersion: 'purged.example.com/v1', kind: 'Widget', metadata });

  const page = await open(t, `operator?${installOf('purged')}`);
  const dialog = page.getByRole('dialog');
  async function purge() {
    await button(page, 'Uninstall…').click();
    await dialog.getByRole('checkbox', { name: 'CRDs' }).check();
    await see(dialog, 'will be deleted for good');
    await button(dialog, 'Uninstall').click();
    await see(dialog, /Widget purged\/held.*example\.com\/backup/);
  }

  await purge();
  await audit(page, 'uninstall-waiting');
  await button(dialog, 'Stop').click();
  await see(dialog.getByRole('alert'), 'The uninstall was stopped');
  await button(dialog, 'Cancel').click();

  // One that goes on after its dialog has gone is found on the list.
  await visit(page, 'installed?namespace=purged');
  await link(page, 'purged').click();
  await purge();
  await visit(page, 'installed');
  await see(page, 'example.com/backup');
  await page.getByRole('button', { name: 'Stop uninstalling' }).click();
  await page.getByText('example.com/backup').waitFor({ state: 'detached' });

  await cluster.kubectl(`patch ${widget} --type=merge --patch={"metadata":{"finalizers":null}}`);
  assert.equal((await cluster.get('csv purged.v1.0.0 -n purged')).status.phase, 'Succeeded');
});
