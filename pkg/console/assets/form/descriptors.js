// A CSV's `specDescriptors`: labels and widgets for the fields of a spec.
/** @import { Json } from '../lib/types.js' */
/** @import { Path } from '../lib/json.js' */
import { splitPath } from '../lib/json.js';
import { resource } from '../lib/k8s.js';

const PREFIX = /^urn:alm:descriptor:(com\.tectonic\.ui:)?/;
const REFERABLE = new Map([
  ['ConfigMap', resource('', 'v1', 'configmaps')],
  ['Namespace', resource('', 'v1', 'namespaces', false)],
  ['PersistentVolumeClaim', resource('', 'v1', 'persistentvolumeclaims')],
  ['PriorityClass', resource('scheduling.k8s.io', 'v1', 'priorityclasses', false)],
  ['Secret', resource('', 'v1', 'secrets')],
  ['Service', resource('', 'v1', 'services')],
  ['ServiceAccount', resource('', 'v1', 'serviceaccounts')],
  ['StorageClass', resource('storage.k8s.io', 'v1', 'storageclasses', false)],
]);

/** Stands for every item of a list in a descriptor's path, whichever index that names. */
export const ANY_ITEM = '0';

/** @param {Path} path */
const keyOf = (path) => path.map((part) => (/^\d+$/.test(String(part)) ? ANY_ITEM : part)).join('.');

export class Descriptor {
  /** @param {Json} source */
  constructor(source = {}, order = Infinity) {
    this.order = order;
    /** @type {string} */
    this.label = source.displayName ?? '';
    /** @type {string} */
    this.help = source.description ?? '';
    /** @type {string[]} */
    this.hints = (source['x-descriptors'] ?? []).map((/** @type {string} */ urn) => urn.replace(PREFIX, ''));
  }

  /** @param {string[]} names */
  has(...names) {
    return names.some((name) => this.hints.includes(name));
  }

  /** What follows `name:` in each such hint. @param {string} name */
  values(name) {
    return this.hints.filter((hint) => hint.startsWith(`${name}:`)).map((hint) => hint.slice(name.length + 1));
  }

  /** The type of object that the field names, if any. */
  get refersTo() {
    return REFERABLE.get(this.values('io.kubernetes')[0]);
  }

  /** The field shows only while each of these other fields has its value. */
  get dependencies() {
    return this.values('fieldDependency').map((text) => {
      const [path, ...value] = text.split(':');
      return { path: ['spec', ...splitPath(path)], value: value.join(':') };
    });
  }
}

export class Descriptors {
  /** @param {Json[]} sources */
  constructor(sources) {
    this.byPath = new Map(
      sources.map((source, order) => [keyOf(['spec', ...splitPath(source.path ?? '')]), new Descriptor(source, order)]),
    );
  }

  /** @param {Path} path */
  at(path) {
    return this.byPath.get(keyOf(path)) ?? new Descriptor();
  }

  /** The keys under a path that are described, or have something described below them, in the CSV's order. @param {Path} path */
  childrenOf(path) {
    const prefix = `${keyOf(path)}.`;
    const below = [...this.byPath.keys()].filter((key) => key.startsWith(prefix));
    return [...new Set(below.map((key) => key.slice(prefix.length).split('.')[0]))];
  }
}
