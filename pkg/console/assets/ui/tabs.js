// Tabs whose choice is kept in the URL.
/** @import { Child } from '../lib/types.js' */
import { fill, h, uniqueId } from '../lib/dom.js';
import { currentRoute, remember } from '../lib/route.js';

/**
 * @param {AbortSignal} signal
 * @param {{id: string, label: string, render: (signal: AbortSignal) => Child}[]} items
 */
export function tabs(signal, items) {
  const panel = h('div', { class: 'stack', role: 'tabpanel', id: uniqueId() });
  const buttons = items.map(({ label }, at) =>
    h(
      'button',
      { type: 'button', role: 'tab', id: uniqueId(), 'aria-controls': panel.id, onclick: () => choose(at) },
      label,
    ),
  );
  let current = Math.max(
    0,
    items.findIndex((item) => item.id === currentRoute().params.get('tab')),
  );
  let showing = new AbortController();

  function draw() {
    showing.abort();
    showing = new AbortController();
    buttons.forEach((button, at) => {
      button.ariaSelected = String(at === current);
      button.tabIndex = at === current ? 0 : -1;
    });
    panel.setAttribute('aria-labelledby', buttons[current].id);
    fill(panel, items[current].render(AbortSignal.any([signal, showing.signal])));
  }

  /** @param {number} at */
  function choose(at) {
    current = (at + items.length) % items.length;
    remember({ tab: current ? items[current].id : '' });
    draw();
    buttons[current].focus();
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const target = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: -1 }[event.key];
    if (target === undefined || event.altKey) return;
    event.preventDefault();
    choose(target);
  }

  draw();
  return h('div', { class: 'stack' }, h('div', { class: 'tabs', role: 'tablist', onkeydown }, buttons), panel);
}
