// One control plane, console and browser for all the tests, and a fresh tab for each.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, before } from 'node:test';
import { DESKTOP, launch, watchForFaults } from './browser.js';
import { eventually, PATIENCE_MS, startCluster, startConsole } from './cluster.js';
import { samples, writeCatalog } from './fixtures.js';

const corpus = (folder) => join(process.env.OLM_SHARED, 'corpus', folder);
export const scratch = mkdtempSync(join(tmpdir(), 'olm-console-'));
let browser;

export let cluster;
/** The console of the cluster's administrator. */
export let admin;

before(async () => {
  const folders = [corpus('packagemanifests'), writeCatalog(scratch, 'samples', samples())];
  cluster = await startCluster(scratch, folders);
  admin = await startConsole(cluster.kubeconfig);
  browser = await launch();
});

after(async () => {
  await Promise.all([browser?.close(), admin?.stop(), cluster?.stop()]);
  rmSync(scratch, { recursive: true });
});

/** Opens a console at the address it printed, and then at a route. The test fails on any fault in the page. */
export async function open(t, route, server = admin) {
  const context = await browser.newContext({ viewport: DESKTOP, colorScheme: 'light', reducedMotion: 'reduce' });
  context.setDefaultTimeout(PATIENCE_MS);
  const faults = await watchForFaults(context, server.origin);
  const page = await context.newPage();
  t.after(async () => {
    if (!t.passed) t.diagnostic(`The page was:\n${await page.locator('body').ariaSnapshot()}`.slice(0, 5000));
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(server.url);
  if (route) await visit(page, route);
  return page;
}

export const visit = (page, route) => page.goto(new URL(`#/${route}`, page.url()).href);

export async function consoleOf(t, name, rules) {
  const server = await startConsole(await cluster.userWith(name, rules));
  t.after(server.stop);
  return server;
}

/** The title of 3scale-community-operator's default channel. */
export const THREESCALE = '3scale API Management';

export const sample = (name) => `name=${name}&catalog=samples&catalogNamespace=olm`;
export const installOf = (name) => `api=v0&namespace=${name}&name=${name}`;
export const widgetsOf = (name) => `${installOf(name)}&kind=Widget.${name}.example.com`;

const named = (name) => ({ name, exact: true });
export const button = (scope, name) => scope.getByRole('button', named(name));
export const link = (scope, name) => scope.getByRole('link', named(name));
export const tab = (scope, name) => scope.getByRole('tab', named(name));
export const heading = (scope, name) => scope.getByRole('heading', named(name));
export const field = (scope, name) =>
  scope.getByLabel(name, { exact: true }).and(scope.locator('input, select, textarea'));

/** A link of the top bar. */
export const section = (page, name) => link(page.getByRole('navigation', { name: 'Main' }), name);
export const tile = (page, title) => page.locator('.tile').filter({ has: link(page, title) });
export const unfold = (page, name) => page.locator('summary', { hasText: name }).click();

/** Waits until a control's value matches. */
export const holds = (control, pattern) => eventually(async () => assert.match(await control.inputValue(), pattern));

/** Waits until an operator's page has this status and version under its title. */
export const seeStatus = (page, status, version) =>
  see(page.locator('.subtitle'), new RegExp(`^${status}\\s+${version} in namespace`));

/** Waits until the text is in sight. */
export const see = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();

/** Confirms the open dialog, and waits for it to close. */
export async function confirm(page, verb) {
  await button(page.getByRole('dialog'), verb).click();
  await page.getByRole('dialog').waitFor({ state: 'detached' });
}
