// The shapes that the server sends and takes. An empty string or list stands for an absent value.

/** @typedef {any} Json A Kubernetes object or a part of one, whose shape the cluster decides. */
/** @typedef {Node | string | number | boolean | null | undefined} Leaf */
/** @typedef {Leaf | Children} Child */
/** @typedef {{length: number, [index: number]: Child}} Children */
/** @typedef {(params: URLSearchParams, signal: AbortSignal) => Promise<Child>} Page */
/** @typedef {'good' | 'bad' | 'warn' | 'info' | 'plain'} Tone */

/** @typedef {{context: string, server: string, namespace: string, v1: boolean}} Context */
/** @typedef {{name: string, group: string, version: string, kind: string, displayName: string, description: string}} Api */
/** @typedef {{name: string, catalog: string, catalogNamespace: string}} PackageRef */
/** @typedef {{api: string, namespace: string, name: string}} Ref */
/** @typedef {{topic: string, text: string}} Change */
/** @typedef {{verb: string, group: string, resource: string, namespace?: string, name?: string}} Access */

/**
 * @typedef {object} Tile
 * @property {string} name
 * @property {string} displayName
 * @property {string} summary
 * @property {string} provider
 * @property {string} catalog
 * @property {string} catalogNamespace
 * @property {string} catalogDisplayName
 * @property {string[]} categories
 * @property {string} capabilities
 * @property {string[]} keywords
 * @property {string} version
 * @property {string} defaultChannel
 * @property {string[]} channels
 * @property {string} deprecated
 * @property {Api[]} provides
 */

/**
 * @typedef {object} Entry
 * @property {string} name
 * @property {string} version
 * @property {string} [replaces]
 * @property {string[]} [skips]
 * @property {string} [skipRange]
 * @property {string} [skipRangeFrom] The name of the oldest entry of the channel that the skipRange covers.
 * @property {string} deprecated
 */

/** @typedef {{name: string, head: string, deprecated: string, entries: Entry[]}} Channel Entries are newest first. */

/**
 * @typedef {object} Package
 * @property {Tile} tile
 * @property {string} channel
 * @property {string} version
 * @property {string} description Markdown.
 * @property {Channel[]} channels
 * @property {string[]} installModes
 * @property {string} suggestedNamespace
 * @property {Api[]} provides
 * @property {string[]} requires
 * @property {{scope: string, text: string}[]} rights
 * @property {{name: string, url: string}[]} links
 * @property {string[]} partial Why something could not be shown.
 */

/**
 * @typedef {object} InstallRequest
 * @property {string} package
 * @property {string} catalog
 * @property {string} catalogNamespace
 * @property {string} channel
 * @property {string} version A pin: one version or a range.
 * @property {boolean} manual
 * @property {string} namespace Empty lets the server choose.
 * @property {string[] | null} watch Null lets the server choose; an empty list means all namespaces.
 */

/**
 * @typedef {object} Transaction
 * @property {string} namespace
 * @property {string} name
 * @property {string[]} watch
 * @property {{package: string, csv: string, version: string, channel: string, catalog: string, dependency: boolean}[]} packages
 * @property {Change[]} changes
 * @property {Json[]} manifests
 * @property {string[]} partial
 * @property {string[]} warnings What the daemon will wait for before it installs.
 */

/** @typedef {{plan: string, fingerprint: string, csvs: string[], changes: Change[]}} Pending */

/**
 * @typedef {object} Installed
 * @property {string} api `v0` or `v1`.
 * @property {string} namespace
 * @property {string} name
 * @property {string} package
 * @property {string} displayName
 * @property {string} channel
 * @property {string} catalog
 * @property {string} pin
 * @property {boolean} manual
 * @property {string} csv
 * @property {string} version
 * @property {string} phase
 * @property {boolean} ready
 * @property {string} cause
 * @property {string} hint
 * @property {string} available A newer version on offer.
 * @property {string} held Why a version is held back.
 * @property {string} previous The CSV that a rollback returns to.
 * @property {{uid: string, from: string, to: string} | null} rollback What a rollback would do.
 * @property {Pending | null} pending
 * @property {Api[]} provides
 */

/** @typedef {Ref & {purge: boolean, dependencies: boolean}} RemovalRequest */

/**
 * @typedef {object} Removal
 * @property {string[]} removes
 * @property {string[]} keeps
 * @property {string[]} unneeded
 * @property {string[]} neededBy
 * @property {number} instances
 * @property {number} purgedInstances How many of the instances are deleted.
 * @property {string} fingerprint Changes whenever anything else would be deleted.
 */

/** @typedef {Ref & {displayName: string, source: string, ready: boolean, state: string, message: string, created: string}} Catalog */

export {};
