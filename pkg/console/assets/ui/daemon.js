// Warns that the daemon has stopped. Statuses stay as it last wrote them, so a page could not tell from those.
import { api, isDaemonDown } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { DAEMON_DOWN, notice } from './states.js';

const EVERY_MS = 5000;

/** @param {AbortSignal} signal */
export function daemonNotice(signal) {
  const node = h('div', { class: 'stack' });

  async function check() {
    // Any other failure is the page's too, and the page shows it.
    const isDown = await api.checkDaemon().then(() => false, isDaemonDown);
    if (isDown === node.hasChildNodes()) return;

    const text = 'What is shown here may be out of date, and nothing is installed or upgraded until it runs again.';
    fill(node, isDown && notice('warn', DAEMON_DOWN, text));
  }

  const timer = setInterval(() => document.hidden || check(), EVERY_MS);
  signal.addEventListener('abort', () => clearInterval(timer));
  check();
  return node;
}
