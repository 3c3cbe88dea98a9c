// A package's channels, versions and deprecations, as several pages show them.
/** @import { Chart, Package } from '../lib/types.js' */
import { field, select, textInput } from './inputs.js';
import { notice } from './states.js';

const RANGE = 'range';

/** @param {Package} pkg @param {(channel: string) => unknown} choose */
export function channelSelect({ channels, channel, tile }, choose) {
  /** @type {[string, string][]} */
  const options = channels.map(({ name, deprecated }) => [
    name,
    name + (deprecated ? ' (deprecated)' : name === tile.defaultChannel ? ' (default)' : ''),
  ]);

  // An install may name no channel, several, or one that has left the catalog.
  if (!channels.some(({ name }) => name === channel)) options.unshift([channel, channel || 'Not set']);
  return select(options, channel, choose);
}

/** @param {Package} pkg */
const currentChannel = (pkg) => pkg.channels.find((channel) => channel.name === pkg.channel);

/** Chooses no pin, one version of the channel, or a range. @param {Package} pkg @param {string} pin @param {(pin: string) => unknown} choose */
export function pinFields(pkg, pin, choose) {
  const offered = (currentChannel(pkg)?.entries ?? []).map((entry) => entry.version).filter(Boolean);
  return versionFields(offered, offered[0] ?? pkg.version, pin, choose);
}

/** The same for a chart that is in no catalog. @param {Chart} chart @param {string} pin @param {(pin: string) => unknown} choose */
export function chartPinFields({ versions, version }, pin, choose) {
  // A prerelease is taken only if the pin asks for it.
  const latest = versions.find((offered) => !/^[^+]*-/.test(offered)) ?? version;
  return versionFields(versions, latest, pin, choose);
}

/** @param {string[]} offered @param {string} latest @param {string} pin @param {(pin: string) => unknown} choose */
function versionFields(offered, latest, pin, choose) {
  const isRange = pin !== '' && !offered.includes(pin);

  /** @type {HTMLInputElement} */
  const range = textInput({ value: pin, placeholder: '>=1.2.0 <2.0.0', oninput: () => choose(range.value.trim()) });
  const rangeField = field('Version range', range, 'Upgrades stay within it.');
  rangeField.hidden = !isRange;

  /** @type {[string, string][]} */
  const pins = offered.map((version) => [version, `Pin to ${version}`]);
  const versions = select(
    [['', `Latest (${latest}), then upgrades`], ...pins, [RANGE, 'Pin to a range…']],
    isRange ? RANGE : pin,
    (value) => {
      rangeField.hidden = value !== RANGE;
      choose(value === RANGE ? range.value.trim() : value);
    },
  );
  return [field('Version', versions), rangeField];
}

/** @param {Package} pkg @param {string} version */
export function deprecationNotices(pkg, version) {
  const channel = currentChannel(pkg);
  return [
    ['This package', pkg.tile.deprecated],
    [`Channel ${pkg.channel}`, channel?.deprecated],
    [`Version ${version}`, channel?.entries.find((entry) => entry.version === version)?.deprecated],
  ].map(([what, message]) => message && notice('warn', `${what} is deprecated`, message));
}
