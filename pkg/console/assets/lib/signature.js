// Words for how content met the daemon's signature policy.
/** @import { Verification } from './types.js' */

/** `sha256:` and 16 digits, as the command line shows. */
const SHORT_FINGERPRINT = 23;

/** It is empty if the daemon has no policy. @param {Verification} [verification] */
export function describeSignature(verification) {
  if (!verification) return '';
  if (!verification.verified) return 'Not required by the policy';

  const keys = (verification.keys ?? []).map((key) => key.file ?? key.fingerprint.slice(0, SHORT_FINGERPRINT));
  return `Verified with ${keys.join(' and ')}`;
}
