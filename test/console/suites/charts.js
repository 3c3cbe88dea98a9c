import assert from 'node:assert/strict';
import { test } from 'node:test';
import { formSchema } from '../../../pkg/console/assets/form/values-schema.js';
import { audit } from '../support/browser.js';
import { offerChart, publishChart } from '../support/charts.js';
import { eventually } from '../support/cluster.js';
import { MARKUP } from '../support/fixtures.js';
import { button, cluster, field, heading, holds, link, open, see, unfold } from '../support/harness.js';

const SCHEMA = {
  $ref: '#/$defs/values',
  $defs: {
    values: {
      type: 'object',
      required: ['greeting'],
      properties: { greeting: { type: ['string', 'null'], description: MARKUP }, pool: { $ref: '#/$defs/pool' } },
    },
    pool: { type: 'object', properties: { size: { type: 'integer', minimum: 1 } } },
  },
};

const settingsOf = async (namespace) => (await cluster.get(`configmap settings -n ${namespace}`)).data;

test('a chart is installed from a form that stays in step with the YAML, and its values are changed', async (t) => {
  const files = { 'values.schema.json': JSON.stringify(SCHEMA), 'README.md': MARKUP };
  const reference = await publishChart({ name: 'greeter', version: '1.0.0', description: MARKUP }, files);

  const page = await open(t);
  await link(page, 'Install a Helm chart…').click();
  await field(page, 'Chart').fill(reference);
  await button(page, 'Read the chart').click();
  await heading(page, 'greeter 1.0.0').waitFor();

  assert.equal(await field(page, 'Greeting').getAttribute('placeholder'), 'hello');
  await field(page, 'Greeting').fill('good day');
  await holds(field(page, 'YAML'), /^greeting: good day\n$/);
  await field(page, 'YAML').fill('greeting: good day\npool: {size: 0}\n');
  await holds(field(page, 'Size'), /^0$/);
  await see(page.getByRole('alert'), /size/);

  await field(page, 'Size').fill('2');
  await see(page, 'ClusterExtension greeter');
  await unfold(page, 'README');
  await see(page.locator('.prose'), 'window.pwned');
  assert.equal(await page.locator('#injected').count(), 0);
  await audit(page, 'install-chart');

  await button(page, 'Install').click();
  await heading(page, 'greeter is installed').waitFor();
  assert.deepEqual(await settingsOf('greeter'), { greeting: 'good day', size: '2' });

  await link(page, 'View operator').click();
  await link(page, 'Values…').click();
  await field(page, 'Greeting').fill('');
  await see(page, 'spec.config.inline.greeting');
  await audit(page, 'values');
  await button(page, 'Save').click();
  await eventually(async () => assert.deepEqual(await settingsOf('greeter'), { greeting: 'hello', size: '2' }));
});

test('a chart of the hub that has no schema gets only the YAML, whose errors stop the install', async (t) => {
  await offerChart(t, 'charts', await publishChart({ name: 'formless', version: '1.0.0' }));

  const page = await open(t);
  await link(page, 'formless').click();
  await link(page, 'Install…').click();
  await heading(page, 'Values').waitFor();
  assert.equal(await heading(page, 'Form').count(), 0);

  await field(page, 'YAML').fill('greeting: [');
  await see(page, 'The preview waits for the YAML.');
  assert.ok(await button(page, 'Install').isDisabled());

  await field(page, 'YAML').fill('greeting: hi');
  await see(page, 'ClusterExtension formless');
  await audit(page, 'install-chart-yaml');
  await button(page, 'Install').click();
  await heading(page, 'formless is installed').waitFor();
  assert.equal((await settingsOf('formless')).greeting, 'hi');
});

test('a schema that is circular, huge or malformed still gives a form', () => {
  const circular = { properties: { next: { $ref: '#' } }, required: ['next'] };
  assert.deepEqual(formSchema(circular, {}).properties, { next: {} });

  // Each level has the next one twice, which would make 2^40 fields.
  const level = (at) => ({ properties: { a: { $ref: `#/$defs/${at + 1}` }, b: { $ref: `#/$defs/${at + 1}` } } });
  const doubling = { $ref: '#/$defs/0', $defs: Array.from({ length: 40 }, (_, at) => level(at)) };
  assert.deepEqual(Object.keys(formSchema(doubling, {}).properties), ['a', 'b']);

  const malformed = { required: 'a', properties: { a: true, b: { type: 7, enum: 'x', description: {}, items: [] } } };
  assert.deepEqual(formSchema(malformed, { a: 1 }).properties, { a: { type: 'number', default: 1 }, b: {} });

  for (const fieldless of [true, [], 'text', { type: 'object' }]) assert.equal(formSchema(fieldless, {}), null);
});
