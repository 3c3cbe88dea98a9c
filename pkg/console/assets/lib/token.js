// The per-run token: it arrives in the URL's fragment, and stays in the tab's session storage.

const KEY = 'token';
/** The page that was refused for want of a token. */
const REFUSED_PAGE = 'refused page';
const PATIENCE_MS = 300;

export const token = () => sessionStorage.getItem(KEY) ?? '';

/** What to do when another tab gives this one the token. @type {() => void} */
let onSignIn = () => {};

// A link opened in a new tab starts with empty storage, so tabs of the same origin answer one another.
const tabs = new BroadcastChannel(KEY);
tabs.addEventListener('message', ({ data }) => {
  const isQuestion = data === null;
  if (isQuestion && token()) tabs.postMessage(token());
  if (isQuestion || token()) return;

  sessionStorage.setItem(KEY, data);
  sessionStorage.removeItem(REFUSED_PAGE);
  onSignIn();
});

/** Forgets a token that the server refused, and keeps the page for after the next sign-in. @param {string} refused */
export function signOut(refused) {
  // The answer may be to a request from before this tab was signed in.
  if (refused !== token()) return;

  sessionStorage.removeItem(KEY);
  if (location.hash.startsWith('#/')) sessionStorage.setItem(REFUSED_PAGE, location.hash);
}

function takeTokenFromUrl() {
  const given = new URLSearchParams(location.hash.slice(1)).get(KEY);
  if (!given || location.hash.startsWith('#/')) return;

  sessionStorage.setItem(KEY, given);
  history.replaceState(null, '', sessionStorage.getItem(REFUSED_PAGE) ?? '#/hub');
  sessionStorage.removeItem(REFUSED_PAGE);

  // Tabs that were opened at a link, before anyone had signed in, are waiting for it.
  tabs.postMessage(given);
}

/**
 * Moves the token out of the URL, or else asks the other tabs for it.
 * @param {() => unknown} late Called if another tab gives the token after this has stopped waiting.
 */
export async function acquireToken(late) {
  takeTokenFromUrl();

  if (!token()) {
    await new Promise((resolve) => {
      onSignIn = () => resolve(null);
      tabs.postMessage(null);
      setTimeout(resolve, PATIENCE_MS);
    });
  }
  onSignIn = late;
}
