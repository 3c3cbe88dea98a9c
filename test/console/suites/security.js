import assert from 'node:assert/strict';
import { get } from 'node:http';
import { test } from 'node:test';
import { audit } from '../support/browser.js';
import { startConsole } from '../support/cluster.js';
import { MARKUP } from '../support/fixtures.js';
import {
  admin,
  button,
  cluster,
  consoleOf,
  field,
  heading,
  installOf,
  link,
  open,
  sample,
  section,
  see,
  tab,
  THREESCALE,
  visit,
  widgetsOf,
} from '../support/harness.js';

const tokenOf = ({ url }) => new URLSearchParams(new URL(url).hash.slice(1)).get('token');
const reading = (...apiGroups) => [{ apiGroups, resources: ['*'], verbs: ['get', 'list', 'watch'] }];

test('a read-only user sees everything, and is told what is forbidden', async (t) => {
  await cluster.install('watched', { installPlanApproval: 'Manual', startingCSV: 'watched.v1.0.0' });
  const page = await open(t, `install?${sample('refused')}`, await consoleOf(t, 'reader', reading('*')));
  await see(page, 'You may not create subscriptions');
  assert.ok(await button(page, 'Install').isDisabled());

  await visit(page, `operator?${installOf('watched')}`);
  for (const verb of ['Approve', 'Uninstall']) {
    await button(page, `${verb}…`).click();
    await see(page.getByRole('dialog'), 'Forbidden');
    assert.ok(await button(page, verb).isDisabled());
    await button(page, 'Cancel').click();
  }

  await visit(page, `editor?${widgetsOf('watched')}`);
  await see(page, 'You may not create widgets in namespace watched');
  await button(page, 'Validate').click();
  await see(page.getByRole('alert'), 'cannot create resource "widgets"');

  await visit(page, 'catalogs');
  await button(page, 'Add catalog').click();
  await field(page, 'Name').fill('refused');
  await field(page, 'Image').fill(`${cluster.registry}/refused:latest`);
  await button(page, 'Add').click();
  await see(page.getByRole('alert'), 'Forbidden');
  assert.equal(await cluster.kubectl('get catalogsource refused -n olm --ignore-not-found'), '');
});

test('a user who may only read packages can browse the hub', async (t) => {
  const page = await open(t, '', await consoleOf(t, 'browser', reading('packages.operators.coreos.com')));
  await see(page, 'Forbidden: you may not list installed operators');
  await link(page, THREESCALE).click();
  await heading(page, 'Supported Features').waitFor();
  await link(page, 'Installed').click();
  await heading(page, 'Forbidden').waitFor();
  await audit(page, 'forbidden');
});

test('markup in every text field of a package stays text', async (t) => {
  const page = await open(t, 'hub?q=markup');
  async function inert(scope = page.getByRole('main')) {
    await see(scope, MARKUP);
    assert.equal(await page.locator('#injected, main script, [onerror], img:not([src^="/a"])').count(), 0);
    assert.equal(await page.evaluate(() => window.pwned), undefined);
    const addresses = await page.locator('a').evaluateAll((links) => links.map((it) => it.getAttribute('href')));
    assert.deepEqual(
      addresses.filter((it) => !/^(#\/|https?:|mailto:)/.test(it)),
      [],
    );
  }

  await inert();
  const icon = await page.locator('.avatar.pictured img').getAttribute('src');
  await link(page, MARKUP).click();
  await inert(page.getByRole('tabpanel'));
  assert.deepEqual(await page.locator('.prose a').allTextContents(), ['safe', 'mail', 'tracker']);
  await see(page, 'This package is deprecated');
  await see(page, 'Version 1.0.0 is deprecated');
  await audit(page, 'markup');
  for (const name of ['Versions', 'APIs and dependencies', 'Rights']) {
    await tab(page, name).click();
    await inert(page.getByRole('tabpanel'));
  }

  await link(page, 'Install…').click();
  await field(page, 'Namespace').fill('markup');
  await page.getByRole('radio', { name: 'Its own namespace' }).check();
  await inert(page.getByRole('table'));
  await button(page, 'Install').click();
  await heading(page, `${MARKUP} is installed`).waitFor();
  await link(page, 'View operator').click();
  await inert(page.getByRole('tabpanel'));
  await link(page, 'Create instance of Widget').click();
  await inert(page.locator('[data-path="spec.size"]'));
  await button(page, 'Create').click();
  await inert(page.getByRole('tabpanel'));
  await section(page, 'Installed').click();
  await inert(page.getByRole('table'));

  // Opened as a document of its own, the icon still runs no script. The browser reports that it stopped one.
  const alone = await page.context().browser().newPage();
  t.after(() => alone.close());
  await alone.goto(admin.origin + icon);
  assert.equal(await alone.locator('svg > script').count(), 1);
  assert.equal(await alone.evaluate(() => window.pwned), undefined);
});

test('the token leaves the URL, reaches a second tab, and is needed', async (t) => {
  const page = await open(t);
  await heading(page, 'Operator hub').waitFor();
  assert.equal(page.url(), `${admin.origin}/#/hub`);
  const second = await page.context().newPage();
  await second.goto(`${admin.origin}/#/catalogs`);
  await second.getByRole('table').waitFor();

  for (const url of [admin.origin, `${admin.origin}/#token=wrong`]) {
    await heading(await open(t, '', { ...admin, url }), 'Not signed in').waitFor();
  }
});

test('a tab signs in when another answers it late', async (t) => {
  const page = await open(t, '', { ...admin, url: admin.origin });
  await heading(page, 'Not signed in').waitFor();
  await page.evaluate((token) => new BroadcastChannel('token').postMessage(token), tokenOf(admin));
  await heading(page, 'Operator hub').waitFor();
});

test('a link that was opened before signing in is kept', async (t) => {
  const url = `${admin.origin}/#/package?${sample('toured')}`;

  const sameTab = await open(t, '', { ...admin, url });
  await heading(sameTab, 'Not signed in').waitFor();
  await audit(sameTab, 'signed-out');
  await sameTab.goto(admin.url);
  await heading(sameTab, 'toured').waitFor();

  const waiting = await open(t, '', { ...admin, url });
  await heading(waiting, 'Not signed in').waitFor();
  await (await waiting.context().newPage()).goto(admin.url);
  await heading(waiting, 'toured').waitFor();
});

test('the server answers only its own host and origin, with the token', async () => {
  const token = tokenOf(admin);
  const ask = (path, headers) =>
    new Promise((resolve, reject) => {
      get(admin.origin + path, { headers }, (response) => resolve(response.resume())).on('error', reject);
    });
  const signed = { 'X-Console-Token': token };
  for (const path of ['/api/catalogs', '/k8s/api/v1/namespaces']) {
    for (const [headers, status] of [
      [{ ...signed, Origin: admin.origin }, 200],
      [{}, 401],
      [{ ...signed, Origin: 'http://other.example' }, 403],
      [{ ...signed, Host: 'other.example' }, 403],
    ]) {
      assert.equal((await ask(path, headers)).statusCode, status, `${path} with ${Object.keys(headers)}`);
    }
    // Only an icon takes its token from the URL.
    assert.equal((await ask(`${path}?token=${token}`)).statusCode, 401);
  }
  assert.match((await ask('/')).headers['content-security-policy'], /default-src 'none'; script-src 'self';/);
});

test('a page whose console has stopped says that it is out of date', async (t) => {
  const server = await startConsole(cluster.kubeconfig);
  t.after(server.stop);
  const page = await open(t, 'catalogs', server);
  await page.getByRole('table').waitFor();
  await server.stop();
  await see(page, 'This may be out of date');
  await link(page, 'Hub').click();
  await heading(page, 'The console is not answering').waitFor();
});
