// Chromium, and what every test checks of a page.
import assert from 'node:assert/strict';
import axe from 'axe-core';
import { chromium } from 'playwright-core';

const QUIET = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 375, height: 740 };

export const launch = () => chromium.launch({ executablePath: process.env.CHROMIUM, args: QUIET });

/** Collects script errors, violations of the Content-Security-Policy, and requests for other origins, which it stops. */
export async function watchForFaults(context, origin) {
  const faults = [];
  context.on('weberror', (error) => faults.push(error.error().stack));
  context.on('console', (message) => {
    if (/Content.Security.Policy|Trusted/i.test(message.text())) faults.push(message.text());
  });
  await context.route(
    (url) => url.origin !== origin,
    (route) => {
      faults.push(`a request for ${route.request().url()}`);
      return route.abort();
    },
  );
  return faults;
}

async function assertAccessible(page, rules) {
  const { violations } = await page.evaluate(
    (runOnly) => window.axe.run({ runOnly, resultTypes: ['violations'] }),
    rules,
  );

  const problems = [];
  for (const violation of violations) {
    if (!['serious', 'critical'].includes(violation.impact)) continue;
    for (const node of violation.nodes) problems.push(`${violation.id}: ${node.html} ${node.failureSummary}`);
  }
  assert.deepEqual(problems, []);
}

/** Runs in the page. Describes each control in sight that is too small for a finger. */
function smallTargets() {
  const LEAST = 44;
  const small = [];

  for (const control of document.querySelectorAll('a, button, input, select, textarea, summary')) {
    // A link in running text cannot grow, and only the keyboard reaches the one that skips to the content.
    if (!control.checkVisibility() || control.matches('.prose a, .skip')) continue;

    // The whole of a tile or a label can be touched.
    const { width, height } = (control.closest('.tile, label') ?? control).getBoundingClientRect();
    if (Math.round(Math.min(width, height)) < LEAST)
      small.push(`${width} by ${height}: ${control.outerHTML.slice(0, 150)}`);
  }
  return small;
}

async function useTheme(page, colorScheme) {
  await page.emulateMedia({ colorScheme });
  await page.locator(`html[data-theme=${colorScheme}]`).waitFor();
}

async function photograph(page, name) {
  const folder = process.env.OLM_SCREENSHOTS;
  if (folder) await page.screenshot({ path: `${folder}/${name}.png` });
}

/**
 * Runs axe-core on the page as it stands, and its contrast rule in the dark, and checks that it suits a phone.
 * With OLM_SCREENSHOTS set to a folder, it leaves a picture of each there.
 */
export async function audit(page, name) {
  const hasAxe = await page.evaluate(() => 'axe' in window);
  if (!hasAxe) await page.evaluate(axe.source);

  await assertAccessible(page);
  await photograph(page, `${name}-light`);

  await useTheme(page, 'dark');
  await assertAccessible(page, ['color-contrast']);
  await photograph(page, `${name}-dark`);
  await useTheme(page, 'light');

  await page.setViewportSize(PHONE);
  await photograph(page, `${name}-phone`);
  const fits = await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth);
  assert.ok(fits, `${name} is wider than a phone`);
  assert.deepEqual(await page.evaluate(smallTargets), [], `${name} has targets that are too small to touch`);
  await page.setViewportSize(DESKTOP);
}
