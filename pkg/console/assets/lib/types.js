// The shapes that the server sends and takes. An empty string or list stands for an absent value.

/** @typedef {any} Json A Kubernetes object or a part of one, whose shape the cluster decides. */
/** @typedef {Node | string | number | boolean | null | undefined} Leaf */
/** @typedef {Leaf | Children} Child */
/** @typedef {{length: number, [index: number]: Child}} Children */
/** @typedef {(params: URLSearchParams, signal: AbortSignal) => Promise<Child>} Page */
/** @typedef {'good' | 'bad' | 'warn' | 'info' | 'plain'} Tone */

/** @typedef {'good' | 'busy' | 'attention' | 'bad'} StatusTone How the server rates the status of an operator or a catalog. */

/** @typedef {{context: string, server: string, reach: 'cluster' | {namespace: string}}} Context */
/** @typedef {{name: string, group: string, version: string, kind: string, displayName: string, description: string}} Api */
/** @typedef {{name: string, catalog: string, catalogNamespace: string}} PackageRef */
/** @typedef {{api: string, namespace: string, name: string}} Ref */
/** @typedef {'wildcard' | 'secrets' | 'exec' | 'rbac'} Risk */
/** @typedef {{topic: string, text: string, risks?: Risk[], takesAway?: boolean}} Change */
/** @typedef {{field?: string, message?: string}} Cause One fault that the API server found in an object. */
/** @typedef {{verb: string, group: string, resource: string, namespace?: string, name?: string}} Access */

/**
 * @typedef {object} Tile
 * @property {string} api `v1` if its catalog is a ClusterCatalog, which has no namespace.
 * @property {boolean} hasIcon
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
 * @typedef {object} Verification How content met the daemon's signature policy.
 * @property {boolean} verified
 * @property {{fingerprint: string, file?: string}[]} [keys]
 */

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
 * @property {{name: string, email: string}[]} maintainers
 * @property {string} repository
 * @property {string} image
 * @property {string} createdAt As the publisher wrote it.
 * @property {Verification} [catalogVerification]
 * @property {Verification} [verification] Of its bundle.
 * @property {string} [refusal] Why the signature policy does not accept its bundle.
 * @property {string[]} partial Why something could not be shown.
 */

/**
 * @typedef {object} InstallSource A catalog's package, or a chart by its reference.
 * @property {string} [package]
 * @property {string} [catalog]
 * @property {string} [catalogNamespace]
 * @property {string} [channel]
 * @property {{chart: string, repository: string}} [reference]
 * @property {string} [namespace]
 * @property {{name?: string, releaseName?: string, secretName?: string, values?: Json}} [chart]
 */

/** @typedef {InstallSource & InstallChoices} InstallRequest */

/**
 * @typedef {object} InstallChoices
 * @property {string} version A pin: one version or a range.
 * @property {boolean} manual
 * @property {'Rollback' | ''} onFailure
 * @property {string} namespace Empty lets the server choose.
 * @property {string[] | null} watch Null lets the server choose; an empty list means all namespaces.
 */

/**
 * @typedef {object} Planned
 * @property {string} package
 * @property {string} csv
 * @property {string} version
 * @property {string} channel
 * @property {string} catalog
 * @property {boolean} dependency
 * @property {boolean} neighbour Whether it is another operator of the namespace, which the plan moves too.
 * @property {string | null} from The version that it replaces.
 */

/** @typedef {{risk: Risk, clusterWide: boolean, text: string, packages: string[]}} RiskSummary */

/**
 * @typedef {object} Preview
 * @property {Planned[]} packages
 * @property {{package: string, version: string, namespace: string}[]} uses Operators that run already and meet a dependency.
 * @property {RiskSummary[]} risks
 * @property {string[]} totals Such as `13 CRDs`.
 * @property {Change[]} changes
 * @property {string[]} partial What was not checked or shown, and why.
 * @property {string[]} warnings
 */

/** @typedef {Ref & Preview & {watch: string[], manifests: Json[], resumes: boolean, chart: boolean}} Transaction It resumes if the same install exists. */
/** @typedef {{subject: string, causes: {cause: string, hint: string | null}[]}} Refusal */

/**
 * @typedef {object} Chart One version of a Helm chart. All of it is the publisher's.
 * @property {string} version
 * @property {string} repository
 * @property {string[]} versions Newest first.
 * @property {{name: string, description?: string}} metadata
 * @property {string} readme Markdown.
 * @property {string} defaultValues The text of its `values.yaml`.
 * @property {Json} valuesSchema
 */

/** @typedef {{kind: string, name: string}} ValuesSource */
/** @typedef {{values: Json, valuesFrom: ValuesSource[]}} StoredValues */
/** @typedef {{changed: string[], preview: Preview | null}} ValuesOutlook */

/** @typedef {{kind: string, schedule: string, duration: string, timeZone?: string}} UpgradeWindow */
/** @typedef {{windows?: UpgradeWindow[], minimumAge?: string, holdNewRights?: boolean}} Upgrades */
/** @typedef {{suspended: boolean, upgrades: Upgrades}} ClusterHolds */
/** @typedef {{bundle: {name: string, version: string}, reason: string, by: string, until?: string, message: string}} Hold */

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
 * @property {string} catalogNamespace
 * @property {{repository: string, name: string} | null} chart Where its chart is, if that is in no catalog.
 * @property {boolean} isChart
 * @property {string} pin
 * @property {boolean} manual
 * @property {boolean} suspended
 * @property {Upgrades} upgrades Its own rules.
 * @property {string} csv
 * @property {string} version
 * @property {string} status The word for its state, such as `Upgrading`.
 * @property {StatusTone} tone
 * @property {boolean} ready
 * @property {boolean} runs Whether `version` is up and healthy, whatever else is wrong.
 * @property {string} activity What it waits for, while all is normal.
 * @property {string} cause
 * @property {string} hint
 * @property {string} available A newer version on offer.
 * @property {string} held Why a version is held back.
 * @property {Hold | null} hold The upgrade that a suspension or a rule holds.
 * @property {Verification} [verification]
 * @property {string} outlook Why it is or is not upgrading.
 * @property {string[]} rejected The bundles that were rolled back.
 * @property {string} refusal Why a rollback that was asked for cannot be done.
 * @property {string} previous The CSV that a rollback returns to.
 * @property {{uid: string, from: string, to: string} | null} rollback What a rollback would do.
 * @property {Pending | null} pending
 * @property {Api[]} provides
 */

/** @typedef {{operator: Installed, dependencies: Installed[], ready: boolean}} Rollout */
/** @typedef {{version?: string, channel?: string, retry?: boolean, now?: boolean}} Target Empty text removes a setting. */

/** @typedef {{created: string, bundles: string[], outcome: string, approval: string, approvedBy: string, approvedAt: string, backFrom: string}} HistoryEntry */

/** @typedef {Ref & {waitingFor: string | null}} RunningRemoval */
/** @typedef {Ref & {purge: boolean, dependencies: boolean}} RemovalRequest */

/**
 * @typedef {object} Removal
 * @property {string[]} removes
 * @property {string[]} keeps
 * @property {string[]} unneeded
 * @property {string[]} neededBy
 * @property {string | null} caveat Why `neededBy` may be incomplete.
 * @property {number} instances
 * @property {number} purgedInstances How many of the instances are deleted.
 * @property {string} fingerprint Changes whenever anything else would be deleted.
 */

/** @typedef {Ref & {displayName: string, source: string, status: string, tone: StatusTone, message: string, created: string, removable: boolean}} Catalog */
/** @typedef {Ref & {displayName: string, image: string}} NewCatalog */
/** @typedef {Ref & {package: string}} CatalogUser An operator that came from a catalog. */

export {};
