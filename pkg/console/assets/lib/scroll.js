// Keeps each history entry's scroll position. The browser cannot, since a page is drawn after it has navigated.

history.scrollRestoration = 'manual';

/** The history entry whose page is on the screen. It is empty while a page loads. */
let shownEntry = '';

/** @param {string} entry */
const key = (entry) => `scroll ${entry}`;

/** Records the position of the page that is about to be replaced. */
export function saveScroll() {
  if (shownEntry && scrollY > 0) sessionStorage.setItem(key(shownEntry), String(scrollY));
  shownEntry = '';
}

/** Scrolls a page that has just been drawn to where its entry was left, or else to the top. @param {AbortSignal} signal */
export function restoreScroll(signal) {
  if (!history.state?.entry) history.replaceState({ entry: crypto.randomUUID() }, '');
  shownEntry = history.state.entry;

  const position = Number(sessionStorage.getItem(key(shownEntry)));
  sessionStorage.removeItem(key(shownEntry));

  // Tiles and tables arrive after the page, so it is scrolled again as it grows, unless the user takes over.
  const growth = new ResizeObserver(scroll);
  const stop = () => growth.disconnect();
  function scroll() {
    scrollTo(0, position);
    if (Math.ceil(scrollY) >= Math.floor(position)) stop();
  }

  growth.observe(document.body);
  signal.addEventListener('abort', stop);
  for (const type of ['wheel', 'pointerdown', 'keydown']) addEventListener(type, stop, { signal });
  scroll();
}

addEventListener('pagehide', saveScroll);
