// Saving an instance that someone else has written since the editor opened.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { audit } from '../support/browser.js';
import { eventually } from '../support/cluster.js';
import { button, cluster, field, heading, open, see, widgetsOf } from '../support/harness.js';

const address = (name) => `widgets.contested.example.com ${name} -n contested`;
const stored = (name) => cluster.get(address(name));
const patch = (name, fields) =>
  cluster.kubectl(`patch ${address(name)} --type=merge --patch=${JSON.stringify(fields)}`);

function makeWidget(name, spec, labels) {
  const metadata = { name, namespace: 'contested', labels };
  return cluster.apply({ apiVersion: 'contested.example.com/v1', kind: 'Widget', metadata, spec });
}

/** Makes a Widget, and opens its editor. */
async function edit(t, name, spec, labels) {
  await cluster.install('contested');
  await makeWidget(name, spec, labels);
  const page = await open(t, `editor?${widgetsOf('contested')}&in=contested&instance=${name}`);
  await eventually(async () => assert.match(await field(page, 'YAML').inputValue(), /kind: Widget/));
  return page;
}

async function replaceInYaml(page, pattern, replacement) {
  const yaml = field(page, 'YAML');
  const text = (await yaml.inputValue()).replace(pattern, replacement);
  await yaml.fill(text);
  return text;
}

async function saveAndLeave(page, name) {
  await button(page, 'Save').click();
  await heading(page, name).waitFor();
}

async function choose(page, choice) {
  await button(page, choice).click();
  await see(page, 'Your draft now builds on the stored object');
}

test('a conflict in a list is shown with both values, and the draft is kept', async (t) => {
  const page = await edit(t, 'listed', { size: 2, ports: [{ number: 80 }] });
  const draft = await replaceInYaml(page, /^ +- number: 80$/m, (line) => line.replace('80', '8080'));
  const theirs = [{ number: 80 }, { number: 443 }];
  await patch('listed', { spec: { ports: theirs, secure: true } });

  await button(page, 'Save').click();
  await see(page.getByRole('alert'), 'listed was changed by someone else');
  await see(page.getByRole('row', { name: 'spec.ports' }), JSON.stringify(theirs));
  await see(page.getByRole('row', { name: 'spec.ports' }), '[{"number":8080}]');
  await audit(page, 'editor-conflict');
  assert.equal(await field(page, 'YAML').inputValue(), draft);
  assert.deepEqual((await stored('listed')).spec.ports, theirs);

  await choose(page, 'Keep my values');
  await saveAndLeave(page, 'listed');
  assert.deepEqual((await stored('listed')).spec, { size: 2, ports: [{ number: 8080 }], secure: true });
});

test('a conflict in the labels erases none, and taking their values keeps the rest of the draft', async (t) => {
  const page = await edit(t, 'labelled', { size: 2 }, { old: 'yes' });
  await replaceInYaml(page, /^ +labels:\n +old: .*\n/m, '');
  await replaceInYaml(page, /^ +size: 2$/m, (line) => line.replace('2', '5'));
  await patch('labelled', { metadata: { labels: { team: 'blue' } } });

  await button(page, 'Save').click();
  await see(page.getByRole('row', { name: 'metadata.labels' }), '"team":"blue"');

  await choose(page, 'Use their values');
  await saveAndLeave(page, 'labelled');
  const { metadata, spec } = await stored('labelled');
  assert.deepEqual(metadata.labels, { old: 'yes', team: 'blue' });
  assert.deepEqual(spec, { size: 5 });
});

test('a conflict with an object that was deleted, then made again, writes nothing until the user agrees', async (t) => {
  const page = await edit(t, 'remade', { size: 2 });
  await field(page, 'Cluster size').fill('7');

  await cluster.kubectl(`delete ${address('remade')}`);
  await button(page, 'Save').click();
  await see(page.getByRole('alert'), 'remade was deleted while');

  await makeWidget('remade', { size: 2, colour: 'green' });
  await button(page, 'Save').click();
  await see(page.getByRole('alert'), 'remade was deleted and made again');
  assert.equal(await field(page, 'Cluster size').inputValue(), '7');
  assert.deepEqual((await stored('remade')).spec, { size: 2, colour: 'green' });

  await choose(page, 'Carry my changes over');
  await saveAndLeave(page, 'remade');
  assert.deepEqual((await stored('remade')).spec, { size: 7, colour: 'green' });
});

test('a conflict that arises between the comparison and the write is found too', async (t) => {
  const page = await edit(t, 'raced', { size: 2 });
  await field(page, 'Cluster size').fill('7');
  await page.route(/fieldManager=olm-console/, async (route) => {
    await patch('raced', { spec: { size: 3 } });
    await route.continue();
  });

  await button(page, 'Save').click();
  await see(page.getByRole('alert'), 'raced was changed by someone else');
  assert.deepEqual((await stored('raced')).spec, { size: 3 });
});
