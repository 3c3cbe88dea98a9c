// Renders the blocks of untrusted Markdown as DOM nodes. HTML in it stays text.
/** @import { Child } from './types.js' */
import { h } from './dom.js';
import { inline } from './markdown-inline.js';

const MAX_LENGTH = 200_000;
const MAX_DEPTH = 12;
const FENCE = /^ {0,3}(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/;
const UNDERLINE = /^ {0,3}(=+|-+)$/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,}$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})([-*+]|\d{1,9}[.)])(?: {1,4}|$)/;
const DIVIDER = /^[ |]*:?-[-:| ]*$/;
const DEFINITION = /^ {0,3}\[([^\]]{1,200})\]: *<?([^\s>]+)/;

/** @typedef {{links: Map<string, string>, headings: number[]}} Document */
/** @typedef {{lines: string[], at: number, depth: number, document: Document}} Cursor */

/** @param {string} source */
export function markdown(source) {
  /** @type {Document} */
  const document = { links: new Map(), headings: [] };
  const lines = source
    .slice(0, MAX_LENGTH)
    .split(/\r\n?|\n/)
    .map((line) => (line.trim() ? line.replaceAll('\t', '    ') : ''));
  for (const [, label, address] of lines.map((line) => DEFINITION.exec(line) ?? [])) {
    if (label) document.links.set(label.toLowerCase(), address);
  }
  const cut = source.length > MAX_LENGTH && h('p', { class: 'muted' }, 'The rest is too long to show.');
  return h('div', { class: 'prose' }, blocks(lines, 0, document), cut);
}

/** @param {string[]} lines @param {number} depth @param {Document} document @returns {Child[]} */
function blocks(lines, depth, document) {
  if (depth > MAX_DEPTH) return [lines.join('\n')];
  const cursor = { lines, at: 0, depth, document };
  const nodes = [];
  while (cursor.at < lines.length) nodes.push(block(cursor));
  return nodes;
}

/** Consumes at least one line. @param {Cursor} cursor @returns {Child} */
function block(cursor) {
  const line = cursor.lines[cursor.at].trimEnd();
  const next = cursor.lines[cursor.at + 1]?.trimEnd() ?? '';
  if (line.startsWith('    '))
    return code(take(cursor, (text) => !text || text.startsWith('    ')).map((text) => text.slice(4)));
  if (QUOTE.test(line)) {
    const quoted = take(cursor, (text) => QUOTE.test(text)).map((text) => text.replace(QUOTE, ''));
    return h('blockquote', {}, blocks(quoted, cursor.depth + 1, cursor.document));
  }
  if (ITEM.test(line) && !RULE.test(line)) return list(cursor);

  cursor.at++;
  if (!line || DEFINITION.test(line)) return null;
  if (RULE.test(line)) return h('hr');
  const fence = FENCE.exec(line)?.[1];
  if (fence) {
    const body = take(cursor, (text) => !text.trimStart().startsWith(fence));
    cursor.at++;
    return code(body);
  }
  const [, marks, title] = HEADING.exec(line) ?? [];
  if (marks) return heading(cursor, marks.length, title.replace(/ #+$/, ''));
  if (UNDERLINE.test(next)) {
    cursor.at++;
    return heading(cursor, next.includes('=') ? 1 : 2, line);
  }
  if (line.includes('|') && next.includes('|') && DIVIDER.test(next)) return table(cursor, line);
  const text = [cursor.lines[cursor.at - 1], ...take(cursor, continues)].join('\n');
  return h('p', {}, inline(text.trim(), cursor.document.links));
}

/** @param {string} line */
const continues = (line) => line !== '' && ![FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(line));

/** @param {Cursor} cursor @param {(line: string) => boolean} wanted */
function take(cursor, wanted) {
  const start = cursor.at;
  while (cursor.at < cursor.lines.length && wanted(cursor.lines[cursor.at])) cursor.at++;
  return cursor.lines.slice(start, cursor.at);
}

/** @param {string[]} lines */
function code(lines) {
  return h(
    'pre',
    { tabindex: 0 },
    h(
      'code',
      {},
      lines
        .map((text) => text.trimEnd())
        .join('\n')
        .trimEnd(),
    ),
  );
}

/** Headings start below the page's own and skip no level. @param {Cursor} cursor @param {number} level @param {string} text */
function heading({ document }, level, text) {
  document.headings = [...document.headings.filter((outer) => outer < level), level];
  const tag = /** @type {const} */ (['h2', 'h3', 'h4', 'h5'])[document.headings.length - 1] ?? 'h6';
  return h(tag, {}, inline(text, document.links));
}

/** @param {Cursor} cursor */
function list(cursor) {
  const marker = () => ITEM.exec(cursor.lines[cursor.at] ?? '');
  const start = parseInt(marker()?.[2] ?? '');
  const items = [];
  for (let match; (match = marker()) && Number.isNaN(parseInt(match[2])) === Number.isNaN(start);) {
    const width = match[0].length;
    const indent = ' '.repeat(match[1].length + 2);
    const lines = [cursor.lines[cursor.at++].slice(width)];
    take(cursor, (line) => {
      const inside = !line || line.startsWith(indent) || (lines.at(-1) !== '' && continues(line));
      if (inside) lines.push(line.slice(Math.min(width, line.length - line.trimStart().length)));
      return inside;
    });
    items.push(h('li', {}, blocks(lines, cursor.depth + 1, cursor.document)));
  }
  return Number.isNaN(start) ? h('ul', {}, items) : h('ol', { start }, items);
}

/** @param {Cursor} cursor At the divider. @param {string} header */
function table(cursor, header) {
  /** @param {'th' | 'td'} tag @param {string} line */
  const row = (tag, line) => {
    const cells = line
      .trim()
      .replace(/^\||\|$/g, '')
      .split(/(?<!\\)\|/);
    return h(
      'tr',
      {},
      cells.map((cell) => h(tag, {}, inline(cell.trim(), cursor.document.links))),
    );
  };
  cursor.at++;
  const body = take(cursor, (line) => line.includes('|')).map((line) => row('td', line));
  return h(
    'div',
    { class: 'scroll', tabindex: 0 },
    h('table', {}, h('thead', {}, row('th', header)), h('tbody', {}, body)),
  );
}
