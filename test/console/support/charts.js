// Made-up Helm charts, published to the local cluster's registry.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { PATIENCE_MS } from './cluster.js';
import { cluster, scratch } from './harness.js';

const TEMPLATE = `apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  greeting: {{ .Values.greeting | quote }}
  size: {{ .Values.pool.size | quote }}
`;

/** Runs a program in a folder, which is also its home, so that it reads none of the user's settings. */
const run = (folder, program, args) =>
  promisify(execFile)(program, args, { cwd: folder, env: { PATH: process.env.PATH, HOME: folder } });

async function put(path, body) {
  const response = await fetch(`http://${cluster.registry}/v2/charts/${path}`, { method: 'PUT', body });
  assert.equal(response.status, 201, path);
}

/** Returns the blob's descriptor. The query is the one that the local registry gives an upload. */
async function upload(name, mediaType, bytes) {
  const digest = `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
  await put(`${name}/blobs/uploads/session?state=1&digest=${digest}`, bytes);
  return { mediaType, digest, size: bytes.length };
}

/** Publishes a chart that renders its values to the ConfigMap `settings`, and returns its reference. */
export async function publishChart(metadata, moreFiles) {
  const { name, version } = metadata;
  const folder = mkdtempSync(join(scratch, 'chart-'));
  const files = {
    'Chart.yaml': JSON.stringify({ apiVersion: 'v2', ...metadata }),
    'values.yaml': '# What it says.\ngreeting: hello\npool:\n  size: 1\n',
    'templates/settings.yaml': TEMPLATE,
    ...moreFiles,
  };

  for (const [file, text] of Object.entries(files)) {
    const path = join(folder, name, file);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }

  await run(folder, 'helm', ['package', name]);
  const archive = readFileSync(join(folder, `${name}-${version}.tgz`));

  const manifest = {
    schemaVersion: 2,
    mediaType: 'application/vnd.oci.image.manifest.v1+json',
    config: await upload(name, 'application/vnd.cncf.helm.config.v1+json', Buffer.from(files['Chart.yaml'])),
    layers: [await upload(name, 'application/vnd.cncf.helm.chart.content.v1.tar+gzip', archive)],
  };
  await put(`${name}/manifests/${version}`, JSON.stringify(manifest));
  return `oci://${cluster.registry}/charts/${name}`;
}

/** Offers a chart in a ClusterCatalog of this name, until the test ends. */
export async function offerChart(t, name, reference) {
  const folder = mkdtempSync(join(scratch, 'catalog-'));
  const client = join(process.env.OLM_BIN, 'kubectl-olm');
  const image = `${cluster.registry}/${name}:latest`;
  await run(folder, client, ['catalog', 'build', reference, '-t', image]);
  await run(folder, client, ['catalog', 'push', image]);

  await cluster.apply({
    apiVersion: 'olm.operatorframework.io/v1',
    kind: 'ClusterCatalog',
    metadata: { name },
    spec: { source: { type: 'Image', image: { ref: image } } },
  });
  t.after(() => cluster.kubectl(`delete clustercatalog ${name}`));
  await cluster.kubectl(`wait clustercatalog/${name} --for=condition=Serving --timeout=${PATIENCE_MS}ms`);
}
