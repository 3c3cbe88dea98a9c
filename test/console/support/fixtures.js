// Writes file-based catalogs of made-up operators, with their objects inline.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export const MARKUP = `<img src=x onerror="window.pwned=1"><script>window.pwned=1</script><b id="injected">'"&</b>`;

const base64 = (text) => Buffer.from(text).toString('base64');
const urn = (hint) => `urn:alm:descriptor:com.tectonic.ui:${hint}`;
const picture = (body) => `<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40">${body}</svg>`;

const SPEC = {
  type: 'object',
  required: ['size'],
  properties: {
    size: { type: 'integer', minimum: 1, maximum: 9 },
    colour: { type: 'string', enum: ['red', 'green'] },
    secure: { type: 'boolean' },
    password: { type: 'string' },
    serial: { type: 'integer', format: 'int64' },
    internal: { type: 'string' },
    tags: { type: 'object', additionalProperties: { type: 'string' } },
    ports: { type: 'array', items: { type: 'object', properties: { number: { type: 'integer', maximum: 65535 } } } },
    storage: { type: 'object', properties: { path: { type: 'string', pattern: '^/' } } },
  },
};

const DESCRIPTORS = [
  { path: 'size', displayName: 'Cluster size', 'x-descriptors': [urn('podCount')] },
  { path: 'secure', displayName: 'Require a login', 'x-descriptors': [urn('booleanSwitch')] },
  { path: 'password', 'x-descriptors': [urn('password'), urn('fieldDependency:secure:true')] },
  { path: 'internal', 'x-descriptors': [urn('hidden')] },
];

/** One version of a package. `text`, if given, fills every field that people read. */
function bundle(
  name,
  version,
  previous,
  { text, description, image = `example.com/${name}:${version}`, needs, links },
) {
  const api = { group: `${name}.example.com`, version: 'v1', kind: 'Widget' };
  const schema = {
    ...SPEC,
    description: text,
    properties: { ...SPEC.properties, ...(text && { note: { type: 'string', description: text, enum: [text] } }) },
  };
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `widgets.${api.group}` },
    spec: {
      group: api.group,
      names: { kind: 'Widget', plural: 'widgets' },
      scope: 'Namespaced',
      versions: [
        {
          name: 'v1',
          served: true,
          storage: true,
          schema: { openAPIV3Schema: { type: 'object', properties: { spec: schema } } },
        },
      ],
    },
  };
  const example = {
    apiVersion: `${api.group}/v1`,
    kind: 'Widget',
    metadata: { name: 'first' },
    spec: { size: 3, colour: 'red', note: text },
  };
  const labels = { app: name };
  const pod = { metadata: { labels }, spec: { serviceAccountName: name, containers: [{ name: 'manager', image }] } };
  const grant = (resource) => [
    { serviceAccountName: name, rules: [{ apiGroups: [''], resources: [resource], verbs: ['get'] }] },
  ];
  const specDescriptors = DESCRIPTORS.map((it) => (text ? { ...it, displayName: text, description: text } : it));
  const csv = {
    apiVersion: 'operators.coreos.com/v1alpha1',
    kind: 'ClusterServiceVersion',
    metadata: {
      name: `${name}.v${version}`,
      annotations: {
        'alm-examples': JSON.stringify([example]),
        capabilities: text ?? 'Basic Install',
        categories: text ?? 'Samples',
        description: text ?? `Runs ${name}.`,
      },
    },
    spec: {
      version,
      replaces: previous && `${name}.v${previous}`,
      displayName: text ?? name,
      description: description ?? `Runs ${name}.`,
      provider: { name: text ?? 'Example' },
      keywords: [text ?? 'sample'],
      links,
      installModes: ['OwnNamespace', 'SingleNamespace', 'AllNamespaces'].map((type) => ({ type, supported: true })),
      customresourcedefinitions: {
        owned: [
          {
            name: crd.metadata.name,
            version: 'v1',
            kind: 'Widget',
            displayName: text ?? 'Widget',
            description: text,
            specDescriptors,
          },
        ],
      },
      install: {
        strategy: 'deployment',
        spec: {
          deployments: [{ name, spec: { selector: { matchLabels: labels }, template: pod } }],
          permissions: grant(text ?? 'configmaps'),
          clusterPermissions: previous && grant('nodes'),
        },
      },
    },
  };
  const properties = [
    { type: 'olm.package', value: { packageName: name, version } },
    { type: 'olm.gvk', value: api },
    ...(needs ? [{ type: 'olm.package.required', value: { packageName: needs, versionRange: '>=1.0.0' } }] : []),
    ...[csv, crd].map((object) => ({ type: 'olm.bundle.object', value: { data: base64(JSON.stringify(object)) } })),
  ];
  return { schema: 'olm.bundle', name: csv.metadata.name, package: name, image: '', properties };
}

/** The documents of a package. Every version after the first asks for a cluster-wide right. */
export function operator(
  name,
  { versions = ['1.0.0'], icon = '<circle cx="20" cy="20" r="16" fill="teal"/>', ...options } = {},
) {
  const channel = options.text ?? 'stable';
  const bundles = versions.map((version, at) => bundle(name, version, versions[at - 1], options));
  const entries = bundles.map((it, at) => ({
    name: it.name,
    replaces: bundles[at - 1]?.name,
    ...options.edges?.[versions[at]],
  }));
  return [
    {
      schema: 'olm.package',
      name,
      defaultChannel: channel,
      icon: { base64data: base64(picture(icon)), mediatype: 'image/svg+xml' },
    },
    { schema: 'olm.channel', package: name, name: channel, entries },
    ...bundles,
  ];
}

function markupOperator() {
  const description = [
    `# ${MARKUP}`,
    MARKUP,
    '[script](javascript:window.pwned=1) [mixed](JaVaScRiPt:window.pwned=1) [data](data:text/html,x) [local](/api/context)',
    '[safe](https://example.com/) [mail](mailto:someone@example.com) ![tracker](https://example.com/pixel.png) [defined][id]',
    '[id]: javascript:window.pwned=1',
    `| a | b |\n|---|---|\n| ${MARKUP} | **bold** |`,
    '>'.repeat(5000),
    '*a [b `c '.repeat(5000),
  ].join('\n\n');
  const references = [
    { schema: 'olm.package' },
    { schema: 'olm.channel', name: MARKUP },
    { schema: 'olm.bundle', name: 'markup.v1.0.0' },
  ];
  return [
    ...operator('markup', {
      text: MARKUP,
      description,
      links: [{ name: MARKUP, url: 'javascript:window.pwned=1' }],
      icon: '<script>window.pwned=1</script><rect width="40" height="40"/>',
    }),
    {
      schema: 'olm.deprecations',
      package: 'markup',
      entries: references.map((reference) => ({ reference, message: MARKUP })),
    },
  ];
}

/** A package for each test, so that none depends on another. */
export function samples() {
  const versions = ['1.0.0', '1.1.0'];
  return [
    ...['upgraded', 'pinned', 'watched', 'extension', 'refused'].map((name) => operator(name, { versions })),
    ...['manual', 'library', 'formed', 'typed', 'edited', 'contested', 'toured'].map((name) => operator(name)),
    operator('dependent', { needs: 'library' }),
    operator('skipping', {
      versions: ['1.0.0', '1.1.0', '1.2.0', '2.0.0'],
      edges: { '1.2.0': { skips: ['skipping.v1.0.0'] }, '2.0.0': { skipRange: '>=1.1.0 <2.0.0' } },
    }),
    operator('broken', { image: 'example.com/unpullable:1' }),
    markupOperator(),
  ].flat();
}

export function writeCatalog(parent, name, documents) {
  const folder = join(parent, name);
  mkdirSync(folder);
  writeFileSync(join(folder, 'catalog.json'), documents.map((it) => JSON.stringify(it)).join('\n'));
  return folder;
}
