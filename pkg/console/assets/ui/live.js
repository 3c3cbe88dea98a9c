// Regions whose content comes from the server.
/** @import { Child } from '../lib/types.js' */
import { hasStatus } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { stringify } from '../lib/json.js';
import { failure, loading, notice } from './states.js';

const REFRESH = 'console-refresh';

/** Makes every live region load again now, after a change to the cluster. */
export const refreshAll = () => dispatchEvent(new Event(REFRESH));

/**
 * A region that polls while its tab is visible, and is drawn again only when the data differs. If a poll fails, the last
 * data stays, under a warning. The signal given to `render` ends when that drawing is replaced.
 * @template T
 * @param {AbortSignal} signal
 * @param {() => Promise<T>} load
 * @param {(data: T, signal: AbortSignal) => Child} render
 * @param {{every?: number, level?: 'h1' | 'h2'}} [options]
 * @returns {{node: HTMLElement, loaded: Promise<void>}}
 */
export function live(signal, load, render, { every = 3000, level } = {}) {
  const warning = h('div', { role: 'status' });
  const content = h('div', { class: 'stack' }, loading());
  let drawing = new AbortController();
  let [shown, hasData, timer, turn] = ['', false, 0, 0];

  /** @param {string} key @param {() => Child} draw */
  function show(key, draw) {
    fill(warning);
    if (key === shown) return;
    drawing.abort();
    drawing = new AbortController();
    keepingFocus(content, () => fill(content, draw()));
    shown = key;
  }

  async function poll() {
    clearTimeout(timer);
    if (signal.aborted) return;
    const mine = ++turn;
    const outdated = () => mine !== turn || signal.aborted;
    try {
      const data = await load();
      if (outdated()) return;
      show(`data ${stringify(data)}`, () => render(data, AbortSignal.any([signal, drawing.signal])));
      hasData = true;
    } catch (error) {
      if (outdated()) return;
      hasData &&= !hasStatus(error, 401, 403, 404);
      if (!hasData) show(`error ${error}`, () => failure(error, poll, level));
      else if (!warning.firstChild)
        fill(warning, notice('warn', 'This may be out of date', /** @type {Error} */ (error).message));
    }
    timer = setTimeout(() => document.hidden || poll(), every);
  }

  addEventListener(REFRESH, poll, { signal });
  document.addEventListener('visibilitychange', () => document.hidden || poll(), { signal });
  return { node: h('div', { class: 'stack' }, warning, content), loaded: poll() };
}

/** A whole page that is live. @type {<T>(...args: Parameters<typeof live<T>>) => Promise<HTMLElement>} */
export async function livePage(signal, load, render, options) {
  const { node, loaded } = live(signal, load, render, { ...options, level: 'h1' });
  await loaded;
  return node;
}

/** Puts the focus back on the control of the same name. @param {HTMLElement} region @param {() => void} redraw */
function keepingFocus(region, redraw) {
  /** @param {Element} element */
  const identity = (element) =>
    `${element.tagName} ${element.getAttribute('href')} ${element.ariaLabel ?? element.textContent}`;
  const focused = document.activeElement && region.contains(document.activeElement) && identity(document.activeElement);
  redraw();
  if (!focused) return;
  const twin = [...region.querySelectorAll('a, button, select, summary')].find(
    (element) => identity(element) === focused,
  );
  if (twin instanceof HTMLElement) twin.focus({ preventScroll: true });
}
