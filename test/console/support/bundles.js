// Builds the catalog documents of a made-up operator, with its objects inline.

const base64 = (text) => Buffer.from(text).toString('base64');
const uiHint = (hint) => `urn:alm:descriptor:com.tectonic.ui:${hint}`;

const DEFAULT_ICON = '<circle cx="20" cy="20" r="16" fill="teal"/>';

/** The schema of a Widget's spec. It has a field of each sort that the console's forms can show. */
const SPEC_SCHEMA = {
  type: 'object',
  required: ['size'],
  properties: {
    size: { type: 'integer', minimum: 1, maximum: 9 },
    colour: { type: 'string', enum: ['red', 'green'] },
    tier: { type: 'string', enum: ['silver', 'gold'] },
    certificate: { type: 'string' },
    secure: { type: 'boolean' },
    password: { type: 'string' },
    serial: { type: 'integer', format: 'int64' },
    internal: { type: 'string' },
    tags: { type: 'object', additionalProperties: { type: 'string' } },
    ports: { type: 'array', items: { type: 'object', properties: { number: { type: 'integer', maximum: 65535 } } } },
    storage: { type: 'object', properties: { path: { type: 'string', pattern: '^/' } } },
  },
};

const SPEC_DESCRIPTORS = [
  { path: 'size', displayName: 'Cluster size', 'x-descriptors': [uiHint('podCount')] },
  { path: 'secure', displayName: 'Require a login', 'x-descriptors': [uiHint('booleanSwitch')] },
  { path: 'password', 'x-descriptors': [uiHint('password'), uiHint('fieldDependency:secure:true')] },
  { path: 'internal', 'x-descriptors': [uiHint('hidden')] },
];

const apiGroup = (name) => `${name}.example.com`;
const crdName = (name) => `widgets.${apiGroup(name)}`;

/**
 * The documents of a package with one channel, in which each version replaces the one before it.
 *
 * @param {string} name
 * @param {object} [options]
 * @param {string[]} [options.versions] Oldest first. Every one after the first asks for a cluster-wide right.
 * @param {object} [options.edges] More fields for a version's entry in the channel, by version.
 * @param {string | null} [options.icon] The body of an SVG picture, or null for none.
 * @param {string} [options.text] Fills every field that people read.
 * @param {string} [options.description] The long description, in Markdown.
 * @param {object[]} [options.links]
 * @param {string} [options.image] The image of the operator's pod.
 * @param {string} [options.reads] The resource that it may get in the namespaces that it watches.
 * @param {object} [options.annotations] More annotations for each CSV.
 * @param {object} [options.spec] More fields for each CSV's spec.
 * @param {string} [options.needs] A package that it depends on.
 */
export function operator(name, options = {}) {
  const { versions = ['1.0.0'], edges = {}, icon = DEFAULT_ICON, text } = options;
  const channel = text ?? 'stable';

  const entries = [];
  const bundles = [];
  for (const version of versions) {
    const replaces = entries.at(-1)?.name;
    const csv = csvManifest(name, version, replaces, options);
    entries.push({ name: csv.metadata.name, replaces, ...edges[version] });
    bundles.push(bundleDocument(name, csv, options));
  }

  const picture = `<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40">${icon}</svg>`;
  return [
    {
      schema: 'olm.package',
      name,
      defaultChannel: channel,
      icon: icon ? { base64data: base64(picture), mediatype: 'image/svg+xml' } : undefined,
    },
    { schema: 'olm.channel', package: name, name: channel, entries },
    ...bundles,
  ];
}

function bundleDocument(name, csv, { text, needs }) {
  const properties = [
    { type: 'olm.package', value: { packageName: name, version: csv.spec.version } },
    { type: 'olm.gvk', value: { group: apiGroup(name), version: 'v1', kind: 'Widget' } },
  ];
  if (needs) {
    properties.push({ type: 'olm.package.required', value: { packageName: needs, versionRange: '>=1.0.0' } });
  }
  for (const object of [csv, crdManifest(name, text)]) {
    properties.push({ type: 'olm.bundle.object', value: { data: base64(JSON.stringify(object)) } });
  }

  return { schema: 'olm.bundle', name: csv.metadata.name, package: name, image: '', properties };
}

function crdManifest(name, text) {
  const spec = structuredClone(SPEC_SCHEMA);
  if (text) {
    spec.description = text;
    spec.properties.note = { type: 'string', description: text, enum: [text] };
  }
  const status = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec, status } } };

  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: crdName(name) },
    spec: {
      group: apiGroup(name),
      names: { kind: 'Widget', plural: 'widgets' },
      scope: 'Namespaced',
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  };
}

function csvManifest(
  name,
  version,
  replaces,
  { text, description, links, image, reads = 'configmaps', annotations, spec },
) {
  const example = {
    apiVersion: `${apiGroup(name)}/v1`,
    kind: 'Widget',
    metadata: { name: 'first' },
    spec: { size: 3, colour: 'red', note: text },
  };

  return {
    apiVersion: 'operators.coreos.com/v1alpha1',
    kind: 'ClusterServiceVersion',
    metadata: {
      name: `${name}.v${version}`,
      annotations: {
        'alm-examples': JSON.stringify([example]),
        capabilities: text ?? 'Basic Install',
        categories: text ?? 'Samples',
        description: text ?? `Runs ${name}.`,
        ...annotations,
      },
    },
    spec: {
      version,
      replaces,
      displayName: text ?? name,
      description: description ?? `Runs ${name}.`,
      provider: { name: text ?? 'Example' },
      keywords: [text ?? 'sample'],
      links,
      ...spec,
      installModes: ['OwnNamespace', 'SingleNamespace', 'AllNamespaces'].map((type) => ({ type, supported: true })),
      customresourcedefinitions: { owned: [ownedCrd(name, text)] },
      install: {
        strategy: 'deployment',
        spec: {
          deployments: [deployment(name, image ?? `example.com/${name}:${version}`)],
          permissions: rightToGet(name, text ?? reads),
          clusterPermissions: replaces ? rightToGet(name, 'nodes') : undefined,
        },
      },
    },
  };
}

function ownedCrd(name, text) {
  const labels = text ? { displayName: text, description: text } : {};

  return {
    name: crdName(name),
    version: 'v1',
    kind: 'Widget',
    displayName: text ?? 'Widget',
    description: text,
    specDescriptors: SPEC_DESCRIPTORS.map((descriptor) => ({ ...descriptor, ...labels })),
  };
}

function deployment(name, image) {
  const labels = { app: name };
  const pod = { serviceAccountName: name, containers: [{ name: 'manager', image }] };

  return { name, spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } } };
}

function rightToGet(serviceAccountName, resource) {
  return [{ serviceAccountName, rules: [{ apiGroups: [''], resources: [resource], verbs: ['get'] }] }];
}
