// Prints how long the hub takes to become usable with 400 packages: hack/console-test.sh --bench
import { mkdtempSync, rmSync } from 'node:fs';
import { loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { audit, DESKTOP, launch } from './support/browser.js';
import { operator } from './support/bundles.js';
import { startCluster, startConsole } from './support/cluster.js';
import { writeCatalog } from './support/fixtures.js';

const PACKAGES = 400;
const RUNS = 7;
// Each package gets a description of 4 kB and an icon of 8 kB.
const BULK = {
  description: 'A sentence. '.repeat(340),
  icon: '<circle cx="20" cy="20" r="16" fill="teal"/>'.repeat(180),
};

/** Runs in the page. Times the first frame with tiles from the navigation's start, then a search from its keystroke. */
function measure() {
  const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  window.timings = (async () => {
    while (!document.querySelector('.tile')) await painted();
    await painted();
    const usable = performance.now();
    const search = document.querySelector('[type=search]');
    search.value = 'package-39';
    search.dispatchEvent(new Event('input'));
    await painted();
    const [listing] = performance.getEntriesByName(`${location.origin}/api/packages`);
    return { usable, listing: listing.duration, search: performance.now() - usable };
  })();
}

function report(what, times) {
  const sorted = times.map(Math.round).sort((a, b) => a - b);
  console.log(
    `${what}: median ${sorted[sorted.length >> 1]} ms (${sorted[0]} to ${sorted.at(-1)}, ${times.length} runs)`,
  );
}

const scratch = mkdtempSync(join(tmpdir(), 'olm-console-'));
const documents = Array.from({ length: PACKAGES }, (_, at) => operator(`package-${at}`, BULK)).flat();
const cluster = await startCluster(scratch, [writeCatalog(scratch, 'many', documents)]);
const browser = await launch();
try {
  const timings = [];
  for (let run = 1; run <= RUNS; run++) {
    // A new console and a new profile, so that nothing is cached.
    const server = await startConsole(cluster.kubeconfig);
    const context = await browser.newContext({ viewport: DESKTOP, reducedMotion: 'reduce' });
    const page = await context.newPage();
    await page.addInitScript(measure);
    await page.goto(server.url);
    timings.push(await page.evaluate(() => window.timings));
    if (run === RUNS) {
      await page.getByRole('searchbox').clear();
      await page
        .locator('.tile')
        .nth(PACKAGES - 1)
        .waitFor({ state: 'attached' });
      await audit(page, 'many');
    }
    await context.close();
    await server.stop();
  }
  report(
    `Hub usable with ${PACKAGES} packages`,
    timings.map((it) => it.usable),
  );
  report(
    '  of which the server lists them',
    timings.map((it) => it.listing),
  );
  report(
    'Search shown',
    timings.map((it) => it.search),
  );
  console.log('axe-core: no serious issue');
  console.log(`Load average: ${loadavg()[0].toFixed(1)}`);
} finally {
  await Promise.all([browser.close(), cluster.stop()]);
  rmSync(scratch, { recursive: true });
}
