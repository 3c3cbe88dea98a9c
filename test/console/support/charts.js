// A Helm repository on loopback, with made-up charts.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';

const TEMPLATE = `apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  greeting: {{ .Values.greeting | quote }}
  size: {{ .Values.pool.size | quote }}
`;

/** The archive of a chart that renders its values to the ConfigMap `settings`. */
export function packChart(scratch, metadata, moreFiles) {
  const folder = mkdtempSync(join(scratch, 'chart-'));
  const files = {
    'Chart.yaml': JSON.stringify({ apiVersion: 'v2', ...metadata }),
    'values.yaml': '# What it says.\ngreeting: hello\npool:\n  size: 1\n',
    'templates/settings.yaml': TEMPLATE,
    ...moreFiles,
  };

  for (const [name, text] of Object.entries(files)) {
    const path = join(folder, metadata.name, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
  return execFileSync('tar', ['-cz', '-C', folder, metadata.name]);
}

/** Serves one version of a chart until the test ends, and returns the repository's URL. */
export async function serveChart(t, { name, version }, archive) {
  const file = `${name}-${version}.tgz`;
  const index = JSON.stringify({ apiVersion: 'v1', entries: { [name]: [{ name, version, urls: [file] }] } });

  const server = createServer((request, response) => response.end(request.url === `/${file}` ? archive : index));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());

  return `http://127.0.0.1:${server.address().port}`;
}
