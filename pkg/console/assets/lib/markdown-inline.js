// Renders the text within a Markdown block. Every span has a longest length, so hostile text costs linear time.
/** @import { Child } from './types.js' */
import { externalLink, h } from './dom.js';

const MAX_DEPTH = 6;
const ENTITIES = new Map(
  Object.entries({
    amp: '&',
    lt: '<',
    gt: '>',
    quot: '"',
    apos: "'",
    nbsp: '\u00a0',
    copy: '©',
    reg: '®',
    trade: '™',
    mdash: '—',
    ndash: '–',
  }),
);

const LABEL = String.raw`(?:[^\[\]]|\[[^\[\]]{0,300}\]){0,500}`;
const ADDRESS = String.raw`(?:[^\s()<>]|\([^\s()]{0,200}\)){0,2000}`;
const SPAN = new RegExp(
  [
    String.raw`(?<lineBreak>(?: {2}|\\)\n|<br ?/?>)`,
    String.raw`\\(?<escaped>[!-/:-@\[-\x60{-~])`,
    String.raw`(?<!\x60)(?<ticks>\x60{1,3})(?<code>[^\x60][^]{0,1000}?)\k<ticks>`,
    String.raw`<!--[^]{0,1000}?-->`,
    String.raw`(?<image>!?)\[(?<label>${LABEL})\](?:\( ?<?(?<address>${ADDRESS})>?(?: "[^"]{0,300}")? ?\)|\[(?<reference>[^\[\]]{0,200})\])?`,
    String.raw`<(?<enclosed>(?:https?|mailto):[^\s<>]{1,2000})>`,
    String.raw`(?<bare>\bhttps?://[^\s<>\[\]]{0,2000}[\w/=#-])`,
    String.raw`(?<stars>\*{1,3}|~~)(?<starred>[^\s*~](?:[^]{0,1000}?[^\s*])??)\k<stars>(?!\*)`,
    String.raw`\b(?<lines>_{1,3})(?<lined>[^\s_](?:[^]{0,1000}?[^\s_])??)\k<lines>\b`,
    String.raw`&(?<entity>[a-z]{2,6}|#\d{1,5});`,
  ].join('|'),
  'g',
);

/**
 * @param {string} text
 * @param {Map<string, string> | null} links The document's link definitions; null inside a link, since links do not nest.
 * @returns {Child[]}
 */
export function inline(text, links, depth = 0) {
  if (depth > MAX_DEPTH) return [text];
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(SPAN)) {
    nodes.push(text.slice(end, match.index), span(match, links, depth + 1));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

/** @param {RegExpExecArray} match @param {Map<string, string> | null} links @param {number} depth @returns {Child} */
function span({ 0: whole, groups = {} }, links, depth) {
  const { lineBreak, escaped, code, entity } = groups;
  if (lineBreak) return h('br');
  if (escaped) return escaped;
  if (code) return h('code', {}, code.trim());
  if (entity?.startsWith('#')) return String.fromCodePoint(Number(entity.slice(1)));
  if (entity) return ENTITIES.get(entity) ?? whole;

  const url = groups.enclosed ?? groups.bare;
  if (url) return links ? externalLink(url, url) : url;
  if (groups.label !== undefined) return link(whole, groups, links, depth);

  const marks = groups.stars ?? groups.lines;
  if (!marks) return null; // A comment.
  return emphasis(marks, inline(groups.starred ?? groups.lined, links, depth));
}

/**
 * A link or an image. An image is never fetched; it becomes a link.
 * @param {string} whole
 * @param {Record<string, string>} groups
 * @param {Map<string, string> | null} links
 * @param {number} depth
 * @returns {Child}
 */
function link(whole, groups, links, depth) {
  const { image, label, reference } = groups;
  const address = groups.address ?? links?.get((reference || label).toLowerCase());

  // Brackets that lead nowhere are plain text.
  if (address === undefined) {
    return [`${image}[`, inline(label, links, depth), whole.slice(image.length + label.length + 1)];
  }

  const content = inline(label.trim() || (image ? 'image' : address), null, depth);
  return links ? externalLink(address, content) : content;
}

/** @param {string} marks @param {Child} content */
function emphasis(marks, content) {
  if (marks === '~~') return h('del', {}, content);
  if (marks.length === 1) return h('em', {}, content);
  if (marks.length === 2) return h('strong', {}, content);
  return h('strong', {}, h('em', {}, content));
}
