// What an install or an upgrade would do: a short summary first, and every change behind it.
/** @import { Change, Planned, Preview, RiskSummary } from '../lib/types.js' */
import { h } from '../lib/dom.js';
import { inWords } from '../lib/format.js';
import { notice, partialNotice } from './states.js';
import { badge, foldedList, muted, table } from './widgets.js';

const RISK_NAMES = { wildcard: 'Wildcard', secrets: 'Secrets', exec: 'Exec', rbac: 'RBAC' };

/** @param {Planned} planned */
function packageRow({ package: name, version, channel, catalog, dependency, neighbour, from }) {
  const role = neighbour ? badge('warn', 'Also upgraded') : dependency && badge('plain', 'Dependency');
  return [[h('b', {}, name), role && [' ', role]], [version, from && muted(`from ${from}`)], channel, catalog];
}

/** @param {RiskSummary[]} risks @param {boolean} hasSeveralPackages */
function riskNotice(risks, hasSeveralPackages) {
  const items = risks.map(({ text, clusterWide, packages }) =>
    h(
      'li',
      {},
      text,
      clusterWide && h('b', {}, ' in the whole cluster'),
      hasSeveralPackages && ` (${inWords(packages)})`,
    ),
  );
  return items.length > 0 && notice('warn', 'It gains rights that need trust. It may:', h('ul', {}, items));
}

/** @param {Change} change */
const changeLine = ({ text, risks = [] }) => [text, risks.map((risk) => [' ', badge('warn', RISK_NAMES[risk])])];

/** Changes by topic, in the order given. @param {Change[]} changes @param {boolean} [open] By default, short lists are. */
export function changeList(changes, open) {
  const topics = [...new Set(changes.map((change) => change.topic))];
  const linesOf = (/** @type {string} */ topic) => changes.filter((change) => change.topic === topic).map(changeLine);

  return topics.map((topic) => foldedList(topic, linesOf(topic), open));
}

/** All but the list of changes. @param {Preview} preview */
export function previewSummary({ packages, uses, risks, totals, changes, warnings, partial }) {
  const losses = changes.filter((change) => change.takesAway).map((change) => `It ${change.text}.`);
  const providers = uses.map(
    (provider) => `${provider.package} ${provider.version} in namespace ${provider.namespace}`,
  );

  return [
    packages.length > 0 && table(['Package', 'Version', 'Channel', 'Catalog'], packages.map(packageRow)),
    providers.length > 0 && h('p', {}, `It uses what runs already: ${inWords(providers)}.`),
    totals.length > 0 && h('p', {}, `It brings ${inWords(totals)}.`),
    riskNotice(risks, packages.length > 1),
    losses.length > 0 && notice('warn', 'It takes versions or fields out of CRDs', ...losses),
    warnings.length > 0 && notice('warn', 'Before you go on', ...warnings),
    partialNotice(partial),
  ];
}
