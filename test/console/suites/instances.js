import assert from 'node:assert/strict';
import { test } from 'node:test';
import { audit } from '../support/browser.js';
import {
  button,
  cluster,
  confirm,
  field,
  heading,
  holds,
  link,
  open,
  see,
  tab,
  unfold,
  widgetsOf,
} from '../support/harness.js';

test('the form follows the schema and descriptors, and shows the server’s errors at their fields', async (t) => {
  await cluster.install('formed');
  const page = await open(t, `editor?${widgetsOf('formed')}`);
  await holds(field(page, 'Cluster size'), /^3$/);
  assert.ok(await field(page, 'Password').isHidden());
  await page.getByRole('switch', { name: 'Require a login' }).check();
  assert.equal(await field(page, 'Password').getAttribute('type'), 'password');
  await field(page, 'Colour').selectOption('green');
  await unfold(page, 'More fields');
  await unfold(page, 'Tags');
  assert.equal(await field(page, 'Internal').count(), 0);
  await field(page, 'New key of Tags').fill('example.com/team');
  await button(page, 'Add to Tags').click();
  await page.keyboard.type('blue');
  await unfold(page, 'Ports');
  await button(page, 'Add to Ports').click();
  await button(page, 'Add to Ports').click();
  await field(page, 'Number').last().fill('70000');
  await button(page, 'Remove Ports 1').click();
  await unfold(page, 'Storage');
  await field(page, 'Path').fill('/undone');
  await field(page, 'Path').clear();
  await field(page, 'Cluster size').fill('12');
  await unfold(page, 'More fields');

  await button(page, 'Create').click();
  await see(page.locator('[data-path="spec.size"]'), 'less than or equal to 9');
  await see(page.locator('[data-path="spec.ports.0.number"]'), 'less than or equal to 65535');
  assert.equal(await field(page, 'Cluster size').getAttribute('aria-invalid'), 'true');
  await audit(page, 'editor-errors');
  await field(page, 'Cluster size').fill('5');
  await field(page, 'Number').fill('443');
  await button(page, 'Validate').click();
  await see(page, 'The server accepts this');
  assert.deepEqual((await cluster.get('widgets.formed.example.com -n formed')).items, []);

  await button(page, 'Create').click();
  await heading(page, 'first').waitFor();
  assert.deepEqual((await cluster.get('widgets.formed.example.com first -n formed')).spec, {
    size: 5,
    colour: 'green',
    secure: true,
    tags: { 'example.com/team': 'blue' },
    ports: [{ number: 443 }],
  });
});

test('the form and the YAML stay in step', async (t) => {
  await cluster.install('typed');
  const page = await open(t, `editor?${widgetsOf('typed')}`);
  const yaml = field(page, 'YAML');
  await field(page, 'Cluster size').fill('4');
  await holds(yaml, /size: 4/);
  const text = await yaml.inputValue();
  await yaml.fill(text.replace('size: 4', 'size: 7'));
  await holds(field(page, 'Cluster size'), /^7$/);

  await yaml.fill(text.replace('size: 4', 'size: [4'));
  await see(page, /line \d/);
  await button(page, 'Create').click();
  await see(page.getByRole('alert'), /line \d/i);

  // An integer that a double cannot hold.
  await yaml.fill(text.replace('size: 4', 'size: 4\n  serial: 9007199254740993'));
  await button(page, 'Create').click();
  await heading(page, 'first').waitFor();
  assert.equal(
    await cluster.kubectl('get widgets.typed.example.com first -n typed -o jsonpath={.spec.serial}'),
    '9007199254740993',
  );
});

test('an instance is listed, inspected, edited beside another writer, and deleted', async (t) => {
  await cluster.install('edited');
  const what = 'widgets.edited.example.com one -n edited';
  const metadata = { name: 'one', namespace: 'edited' };
  await cluster.apply({
    apiVersion: 'edited.example.com/v1',
    kind: 'Widget',
    metadata,
    spec: { size: 2, colour: 'red' },
  });
  const page = await open(t, `operator?${widgetsOf('edited')}&tab=instances`);
  await link(page, 'one').waitFor();
  await audit(page, 'instances');
  await link(page, 'one').click();
  await tab(page, 'YAML').click();
  await see(page, 'colour: red');

  await link(page, 'Edit').click();
  await field(page, 'Cluster size').fill('6');
  await field(page, 'Colour').selectOption('');
  await cluster.kubectl(`patch ${what} --type=merge --patch={"spec":{"secure":true}}`);
  await button(page, 'Save').click();
  await heading(page, 'one').waitFor();
  assert.deepEqual((await cluster.get(what)).spec, { size: 6, secure: true });

  await button(page, 'Delete…').click();
  await confirm(page, 'Delete');
  await see(page, 'No Widget yet');
  assert.equal(await cluster.kubectl(`get ${what} --ignore-not-found`), '');
});

test('an instance’s status is read from whichever conditions its operator uses', async (t) => {
  await cluster.install('reported');
  const conditions = (...pairs) => ({ conditions: pairs.map(([type, status]) => ({ type, status })) });
  const cases = [
    ['not-ready', conditions(['NotReady', 'True']), 'Not ready'],
    ['ready', conditions(['NotReady', 'False'], ['Ready', 'True']), 'Ready'],
    ['degraded', conditions(['Available', 'True'], ['Degraded', 'True']), 'Degraded'],
    ['deployed', conditions(['Initialized', 'True'], ['Deployed', 'True']), 'Deployed'],
    ['phased', { phase: 'Running' }, 'Running'],
    ['silent', undefined, 'No status'],
  ];

  const widget = { apiVersion: 'reported.example.com/v1', kind: 'Widget' };
  await cluster.apply(
    ...cases.map(([name, status]) => ({ ...widget, metadata: { name, namespace: 'reported' }, status })),
  );

  const page = await open(t, `operator?${widgetsOf('reported')}&tab=instances`);
  for (const [name, , expected] of cases) {
    const row = page.getByRole('row').filter({ has: link(page, name) });
    assert.equal(await row.locator('.badge').textContent(), expected);
  }
});
