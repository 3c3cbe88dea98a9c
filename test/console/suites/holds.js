import assert from 'node:assert/strict';
import { test } from 'node:test';
import { audit } from '../support/browser.js';
import { button, cluster, confirm, field, installOf, open, see, seeStatus, tab, visit } from '../support/harness.js';

const patchSpec = (object, spec) => cluster.kubectl(`patch ${object} --type=merge --patch=${JSON.stringify({ spec })}`);

test('an upgrade is held by a window, a suspension and a freeze, and is then let through once', async (t) => {
  await cluster.install('held', { version: '1.0.0' });
  const page = await open(t, `operator?${installOf('held')}`);
  const dialog = page.getByRole('dialog');

  await button(page, 'Edit rules…').click();
  await button(dialog, 'Add a window').click();
  await field(dialog, 'Kind').selectOption('Deny');
  await field(dialog, 'Opens (cron)').fill('* * * * *');
  await field(dialog, 'Stays open for').fill('1h');
  await field(dialog, 'Time zone').fill('Mars/Olympus');
  await button(dialog, 'Save').click();
  await see(dialog.getByRole('alert'), 'Mars/Olympus');
  await audit(page, 'upgrade-rules');
  await field(dialog, 'Time zone').fill('Asia/Tokyo');
  await confirm(page, 'Save');

  await button(page, 'Suspend…').click();
  await confirm(page, 'Suspend');
  const { spec } = await cluster.get('subscription held -n held');
  assert.equal(spec.suspend, true);
  assert.deepEqual(spec.upgrades, {
    windows: [{ kind: 'Deny', schedule: '* * * * *', duration: '1h', timeZone: 'Asia/Tokyo' }],
  });

  await patchSpec('subscription held -n held', { version: null, installPlanApproval: 'Manual' });
  await button(page, 'Approve…').click();
  await confirm(page, 'Approve');
  await see(page, 'Version 1.1.0 is held');
  await audit(page, 'operator-held');

  // The other tests share this cluster.
  t.after(() => patchSpec('olmconfig cluster', { suspend: null }));
  await visit(page, 'installed?namespace=held');
  await button(page, 'Freeze…').click();
  await confirm(page, 'Freeze');
  await see(page.getByRole('row', { name: 'held' }), 'OLMConfig');
  await audit(page, 'installed-frozen');
  await button(page, 'Lift the freeze…').click();
  await confirm(page, 'Lift');

  await visit(page, `operator?${installOf('held')}`);
  await button(page, 'Upgrade now…').click();
  await confirm(page, 'Upgrade now');
  await seeStatus(page, 'Ready', '1.1.0');

  const approver = await cluster.kubectl('auth whoami --output=jsonpath={.status.userInfo.username}');
  await tab(page, 'History').click();
  await see(page.getByRole('row', { name: 'held.v1.1.0' }), approver);

  await button(page, 'Resume…').click();
  await confirm(page, 'Resume');
  assert.equal((await cluster.get('subscription held -n held')).spec.suspend, undefined);
});
