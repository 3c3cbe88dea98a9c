import assert from 'node:assert/strict';
import { test } from 'node:test';
import { audit } from '../support/browser.js';
import { button, cluster, field, heading, link, open, sample, see, THREESCALE, unfold } from '../support/harness.js';

async function installInto(page, namespace) {
  await field(page, 'Namespace').fill(namespace);
  await page.getByRole('radio', { name: 'Its own namespace' }).check();
  await button(page, 'Install').click();
}

test('3scale is found, installed from channel threescale-2.7, and given an instance', async (t) => {
  const page = await open(t);
  await link(page, 'toured').waitFor();
  await page.getByRole('group', { name: 'Catalog' }).getByRole('checkbox', { name: 'packagemanifests' }).check();
  await link(page, 'toured').waitFor({ state: 'detached' });
  await link(page, THREESCALE).click();
  await see(page, '3scale-community-operator');
  await field(page, 'Channel').selectOption('threescale-2.7');
  await see(page, '0.4.0 · provided by Red Hat');
  await link(page, 'Install…').click();

  await page.getByRole('row', { name: /3scale-community-operator 0\.4\.0 threescale-2\.7/ }).waitFor();
  await unfold(page, 'CRDs');
  await see(page, 'apimanagers.apps.3scale.net');
  assert.ok(await page.getByRole('radio', { name: 'All namespaces' }).isDisabled());
  await audit(page, 'install');
  await page.getByText('Manifests to apply').click();
  await see(page, 'kind: Subscription');
  await installInto(page, 'threescale');
  await heading(page, '3scale is installed').waitFor();
  await see(page.locator('.rollout .good'), 'Ready');
  await audit(page, 'progress');
  assert.equal((await cluster.get('csv 3scale-community-operator.v0.4.0 -n threescale')).status.phase, 'Succeeded');

  await link(page, 'View operator').click();
  await link(page, 'Create instance of APIManager').waitFor();
  await audit(page, 'operator');
  await link(page, 'Create instance of APIManager').click();
  assert.equal(await field(page, 'Wildcard Domain').inputValue(), 'example.com');
  await field(page, 'Wildcard Domain').fill('apis.example.org');
  await audit(page, 'editor');
  await button(page, 'Create').click();
  await heading(page, 'example-apimanager').waitFor();
  await audit(page, 'instance');
  assert.equal(
    (await cluster.get('apimanager example-apimanager -n threescale')).spec.wildcardDomain,
    'apis.example.org',
  );
});

test('a manual install needs no second approval', async (t) => {
  const page = await open(t, `install?${sample('manual')}`);
  await page.getByRole('radio', { name: 'Manual' }).check();
  await installInto(page, 'manual');
  await heading(page, 'manual is installed').waitFor();
  assert.equal((await cluster.get('subscription manual -n manual')).spec.installPlanApproval, 'Manual');
});

test('a pin installs its version and holds back the next', async (t) => {
  const page = await open(t, `install?${sample('pinned')}`);
  await field(page, 'Version').selectOption('range');
  await field(page, 'Version range').fill('>=7.0.0');
  await page.getByRole('alert').waitFor();
  assert.ok(await button(page, 'Install').isDisabled());
  await field(page, 'Version').selectOption('1.0.0');
  await installInto(page, 'pinned');
  await heading(page, 'pinned is installed').waitFor();
  await link(page, 'View operator').click();
  await see(page, 'An upgrade is held back');
  assert.equal((await cluster.get('subscription pinned -n pinned')).status.installedCSV, 'pinned.v1.0.0');
});

test('an install that cannot start shows the cause and a hint', async (t) => {
  const page = await open(t, `install?${sample('broken')}`);
  await installInto(page, 'broken');
  await see(page, /ImagePullBackOff|no such image/);
  await see(page, 'Hint:');
  await audit(page, 'progress-stuck');
});

test('an install is not done while its dependency does not run', async (t) => {
  const page = await open(t, `install?${sample('leaning')}`);
  await page.getByRole('row', { name: 'rotten Dependency' }).waitFor();
  await installInto(page, 'leaning');

  await see(page.locator('.rollout .bad').filter({ has: link(page, 'rotten') }), /ImagePullBackOff|no such image/);
  assert.equal(await heading(page, 'leaning is installed').count(), 0);
  await audit(page, 'progress-dependency');
});

test('an install that is bound to fail is refused with its cause', async (t) => {
  const page = await open(t, `install?${sample('futuristic')}`);
  await see(page.getByRole('alert'), 'This cannot succeed');
  await see(page.getByRole('alert'), '99.0.0');
  assert.ok(await button(page, 'Install').isDisabled());
  await audit(page, 'install-refused');
});

test('a lost reply to Install leads to that install', async (t) => {
  const page = await open(t, `install?${sample('unanswered')}`);
  const loseReply = async (route) => {
    await route.fetch();
    await route.abort('connectionreset');
  };
  await page.route('**/api/install', loseReply, { times: 1 });

  await page.getByRole('radio', { name: 'Manual' }).check();
  await installInto(page, 'unanswered');
  await heading(page, 'unanswered is installed').waitFor();

  // The page that was left knows of it too.
  await page.goBack();
  await link(page, 'See how it is doing').click();
  await heading(page, 'unanswered is installed').waitFor();
});
