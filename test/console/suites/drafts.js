// What the editor keeps of a draft, and where it shows the server's objections.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { audit } from '../support/browser.js';
import { eventually } from '../support/cluster.js';
import { button, cluster, field, heading, holds, link, open, see, unfold, widgetsOf } from '../support/harness.js';

const PEM = '-----BEGIN CERTIFICATE-----\nMIIBszCC\nAVmgAwIB\n-----END CERTIFICATE-----\n';

const stored = (name) => cluster.get(`widgets.drafted.example.com ${name} -n drafted`);
const at = (page, path) => page.locator(`[data-path="${path}"]`);

function makeWidget(name) {
  const metadata = { name, namespace: 'drafted' };
  return cluster.apply({ apiVersion: 'drafted.example.com/v1', kind: 'Widget', metadata, spec: { size: 1 } });
}

let installed;
const installOnce = () => (installed ??= cluster.install('drafted'));

/** Opens the editor of a new Widget, or of the one that `query` names. */
async function openEditor(t, query = '') {
  await installOnce();
  const page = await open(t, `editor?${widgetsOf('drafted')}${query}`);
  await holds(field(page, 'YAML'), /kind: Widget/);
  return page;
}

async function replaceInYaml(page, text, replacement) {
  const yaml = field(page, 'YAML');
  await eventually(async () => assert.ok((await yaml.inputValue()).includes(text)));
  await yaml.fill((await yaml.inputValue()).replace(text, replacement));
}

async function paste(page, control, text) {
  await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
  await page.evaluate((copied) => navigator.clipboard.writeText(copied), text);
  await control.press('ControlOrMeta+v');
}

test('a draft survives a YAML error, Back and a reload', async (t) => {
  const page = await openEditor(t);
  await field(page, 'Name').fill('survivor');
  await link(page.getByRole('navigation', { name: 'Breadcrumb' }), 'drafted').click();
  await link(page, 'Create Widget').waitFor();
  await page.goBack();
  await holds(field(page, 'Name'), /^survivor$/);

  await holds(field(page, 'YAML'), /survivor/);
  await replaceInYaml(page, 'size: 3', 'size: [8 # A comment');
  await see(page, 'The form waits for the YAML');
  assert.ok(await field(page, 'Cluster size').isDisabled(), 'an edit in the form would overwrite the YAML');

  await page.reload();
  await see(page, 'Your unsaved draft is back');
  await see(page, /line \d/);
  await audit(page, 'editor-draft');
  await replaceInYaml(page, '[8 # A comment', '8');
  await button(page, 'Create').click();
  await heading(page, 'survivor').waitFor();
  assert.equal((await stored('survivor')).spec.size, 8);

  // A draft that has been saved is not offered again.
  await page.goBack();
  await holds(field(page, 'Name'), /^first$/);
});

test('a draft can be discarded, and broken YAML undone', async (t) => {
  const page = await openEditor(t);
  await field(page, 'Cluster size').fill('6');
  await replaceInYaml(page, 'size: 6', 'size: [');
  await button(page, 'Undo the YAML edits').click();
  await holds(field(page, 'YAML'), /size: 6/);

  await page.reload();
  await button(page, 'Discard it').click();
  await holds(field(page, 'Cluster size'), /^3$/);
});

test('a restored edit still notices what someone else changed meanwhile', async (t) => {
  await installOnce();
  await makeWidget('shared');
  const page = await openEditor(t, '&in=drafted&instance=shared');
  await field(page, 'Cluster size').fill('7');
  await cluster.kubectl('patch widgets.drafted.example.com shared -n drafted --type=merge --patch={"spec":{"size":2}}');

  await page.reload();
  await button(page, 'Save').click();
  await see(page.getByRole('alert'), 'shared was changed by someone else');
});

test('a pasted PEM keeps its newlines, even in a password', async (t) => {
  const page = await openEditor(t);
  await field(page, 'Name').fill('pem');
  await page.getByRole('switch', { name: 'Require a login' }).check();
  await paste(page, field(page, 'Password'), PEM);
  await unfold(page, 'More fields');
  await paste(page, field(page, 'Certificate'), PEM.replaceAll('\n', '\r\n'));

  await button(page, 'Create').click();
  await heading(page, 'pem').waitFor();
  const { spec } = await stored('pem');
  assert.deepEqual([spec.password, spec.certificate], [PEM, PEM]);
});

test('a duplicate YAML key is an error', async (t) => {
  const page = await openEditor(t);
  await replaceInYaml(page, 'size: 3', 'size: 3\n  size: 4');
  await button(page, 'Create').click();
  await see(page.getByRole('alert'), /line \d+: the key "size" is given twice/i);
});

test('an unknown field, a bad label, a missing namespace and a taken name show at their fields', async (t) => {
  const page = await openEditor(t);
  await makeWidget('taken');
  const cases = [
    ['size: 3', 'size: 3\n  sise: 1', 'spec.sise', 'Widget has no such field'],
    [
      'name: first',
      'name: first\n  labels: {good: fine, team: not valid}',
      'metadata.labels.team',
      'a valid label must',
    ],
    ['name: first', 'name: first\n  labels: {good: fine, bad!: key}', 'metadata.labels.bad!', 'name part must'],
    ['name: first', 'name: first\n  labels: {tier: 1}', 'metadata.labels.tier', 'put it in quotes'],
    ['namespace: drafted', 'namespace: nowhere', 'metadata.namespace', 'no such namespace'],
    ['name: first', 'name: taken', 'metadata.name', 'This name is taken'],
  ];

  const text = await field(page, 'YAML').inputValue();
  for (const [good, bad, path, message] of cases) {
    await field(page, 'YAML').fill(text.replace(good, bad));
    await button(page, 'Create').click();
    await see(at(page, path).locator('> .field-error'), message);
    assert.equal(await page.locator('[data-path] [aria-invalid=true]').count(), 1, path);
  }
});

test('an unknown field shows at its field when an instance is edited too', async (t) => {
  await installOnce();
  await makeWidget('misspelt');
  const page = await openEditor(t, '&in=drafted&instance=misspelt');
  await replaceInYaml(page, 'size: 1', 'size: 1\n  sise: 1');
  await button(page, 'Save').click();
  await see(at(page, 'spec.sise'), 'Widget has no such field');
});
