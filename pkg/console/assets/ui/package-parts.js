// What the package and install pages share.
/** @import { Package } from '../lib/types.js' */
import { select } from './inputs.js';
import { notice } from './states.js';

/** @param {Package} pkg @param {(channel: string) => unknown} choose */
export function channelSelect({ channels, channel, tile }, choose) {
  return select(
    channels.map(({ name, deprecated }) => [
      name,
      name + (deprecated ? ' (deprecated)' : name === tile.defaultChannel ? ' (default)' : ''),
    ]),
    channel,
    choose,
  );
}

/** @param {Package} pkg */
export const currentChannel = (pkg) => pkg.channels.find((channel) => channel.name === pkg.channel);

/** @param {Package} pkg @param {string} version */
export function deprecationNotices(pkg, version) {
  const channel = currentChannel(pkg);
  return [
    ['This package', pkg.tile.deprecated],
    [`Channel ${pkg.channel}`, channel?.deprecated],
    [`Version ${version}`, channel?.entries.find((entry) => entry.version === version)?.deprecated],
  ].map(([what, message]) => message && notice('warn', `${what} is deprecated`, message));
}
