// Draws a channel's upgrade graph, oldest on the left.
/** @import { Channel, Entry } from '../lib/types.js' */
import { h, svg } from '../lib/dom.js';
import { count } from '../lib/format.js';

const RADIUS = 9;
const LETTER_WIDTH = 7.5;
const LONGEST_LABEL = 24;
const LEGEND = { replaces: 'replaces', skips: 'skips', range: 'skipRange, from the oldest version in it' };

/** @typedef {{from: number, to: number, type: keyof typeof LEGEND}} Edge */

/** @param {Entry[]} entries Oldest first. @returns {Edge[]} */
function edgesOf(entries) {
  const places = new Map(entries.map((entry, at) => [entry.name, at]));
  return entries.flatMap(({ replaces = '', skips = [], skipRangeFrom }, to) => {
    /** @type {[Edge['type'], number | undefined][]} */
    const sources = skips.map((name) => ['skips', places.get(name)]);
    sources.push(['replaces', places.get(replaces)]);
    if (skipRangeFrom) sources.push(['range', places.get(skipRangeFrom)]);
    return sources.flatMap(([type, from = -1]) => (from < 0 || from === to ? [] : [{ from, to, type }]));
  });
}

/** How far an edge arches above the row; one that replaces its neighbour is straight. @param {Edge} edge */
function rise({ from, to, type }) {
  if (type === 'replaces' && to - from === 1) return 0;
  return 12 + 18 * Math.log2(1 + Math.abs(to - from)) + (type === 'range' ? 12 : 0);
}

/** @param {Channel} channel @param {string[]} installed The names of installed bundles. */
export function upgradeGraph(channel, installed) {
  const entries = channel.entries.toReversed();
  const edges = edgesOf(entries);
  const labels = entries.map((entry) => (entry.version || entry.name).slice(0, LONGEST_LABEL));
  const step = labels.reduce((widest, label) => Math.max(widest, label.length * LETTER_WIDTH + 24), 96);
  const y = 28 + edges.reduce((highest, edge) => Math.max(highest, rise(edge)), 0);
  const x = (/** @type {number} */ at) => step * (at + 0.5);

  const arrows = edges.map((edge) => {
    const from = x(edge.from);
    const to = x(edge.to);
    const top = y - RADIUS - rise(edge) * 1.3;
    const gap = RADIUS + 4;
    const d = rise(edge)
      ? `M${from + 4} ${y - gap}C${from + 24} ${top} ${to - 24} ${top} ${to - 4} ${y - gap}`
      : `M${from + gap} ${y}H${to - gap}`;
    return svg('path', { class: `edge ${edge.type}`, d, 'marker-end': 'url(#arrow)' });
  });
  const nodes = entries.map((entry, at) => {
    const marks = [
      entry.name === channel.head && 'head',
      installed.includes(entry.name) && 'installed',
      entry.deprecated && 'deprecated',
    ].filter(Boolean);
    return svg(
      'g',
      { class: ['node', ...marks].join(' ') },
      svg('title', {}, entry.name),
      svg('circle', { cx: x(at), cy: y, r: RADIUS }),
      svg('text', { x: x(at), y: y + 30 }, labels[at]),
      svg('text', { class: 'mark', x: x(at), y: y + 46 }, marks.join(', ')),
    );
  });
  const arrowhead = svg(
    'marker',
    { id: 'arrow', viewBox: '0 0 8 8', refX: 7, refY: 4, markerWidth: 5, markerHeight: 5, orient: 'auto' },
    svg('path', { d: 'M0 0L8 4L0 8z' }),
  );
  const name = `Upgrade graph of channel ${channel.name}: ${count(entries.length, 'version')}, ${count(edges.length, 'edge')}`;
  const picture = svg(
    'svg',
    { role: 'img', 'aria-label': name, width: step * entries.length, height: y + 60 },
    arrowhead,
    arrows,
    nodes,
  );
  const legend = Object.entries(LEGEND)
    .filter(([type]) => edges.some((edge) => edge.type === type))
    .map(([type, label]) => h('span', { class: type }, label));
  return h(
    'figure',
    { class: 'graph' },
    h('div', { class: 'scroll', tabindex: 0 }, picture),
    h('figcaption', {}, legend),
  );
}
