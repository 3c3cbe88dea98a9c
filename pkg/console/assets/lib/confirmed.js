// The bundles that the user has just confirmed in an install's preview. They are kept in the tab and not in the URL,
// so that a reload goes on with the install while no link can approve anything.
/** @import { Ref } from './types.js' */

/** @param {Ref} install */
const key = ({ api, namespace, name }) => `confirmed ${api} ${namespace}/${name}`;

/** @param {Ref} install @param {string[]} csvs */
export const rememberConfirmed = (install, csvs) => sessionStorage.setItem(key(install), JSON.stringify(csvs));

/** @param {Ref} install */
export const forgetConfirmed = (install) => sessionStorage.removeItem(key(install));

/** Whether a plan installs nothing but what was confirmed. @param {Ref} install @param {string[]} csvs */
export function isConfirmed(install, csvs) {
  const confirmed = JSON.parse(sessionStorage.getItem(key(install)) ?? '[]');
  return csvs.length > 0 && csvs.every((csv) => confirmed.includes(csv));
}
