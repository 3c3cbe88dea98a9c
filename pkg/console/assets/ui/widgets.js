// Small parts that several pages use.
/** @import { Child, Installed, PackageRef, Tile, Tone } from '../lib/types.js' */
import { api } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { offerOf, titleOf } from '../lib/operator.js';
import { icon } from './icons.js';

const HUES = 6;
const LONG_LIST = 8;

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h('span', { class: `badge ${tone}` }, tone !== 'plain' && icon(tone), text);

/** @param {Child} label @param {() => unknown} onclick @param {string} [style] @param {string} [name] For screen readers. */
export const button = (label, onclick, style = '', name) =>
  h('button', { class: `button ${style}`, type: 'button', onclick, 'aria-label': name }, label);

/** @param {Child} label @param {string} address */
export const linkButton = (label, address, style = '') => h('a', { class: `button ${style}`, href: address }, label);

/** The first letters of the first two words, such as `CM` of `cert-manager`. @param {string} title */
function initialsOf(title) {
  const words = title.match(/[\p{L}\d]+/gu) ?? [];
  // Nearly every title has this word, so it tells none apart.
  const telling = words.filter((word, at) => at === 0 || word.toLowerCase() !== 'operator');

  return telling
    .slice(0, 2)
    .map(([letter]) => letter.toUpperCase())
    .join('');
}

/** A package's icon, or its initials. As an `img`, an SVG icon can run no script. @param {string} title @param {PackageRef} [tile] */
function avatar(title, tile) {
  const hue = [...title].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % HUES;
  const node = h('span', { class: `avatar hue-${hue}`, 'aria-hidden': 'true', 'data-initials': initialsOf(title) });
  if (tile) {
    const onload = () => node.classList.add('pictured');
    node.append(
      h('img', { loading: 'lazy', alt: '', onload, onerror: () => node.replaceChildren(), src: api.iconUrl(tile) }),
    );
  }
  return node;
}

/** @param {Tile} tile */
export const tileAvatar = (tile) => avatar(titleOf(tile), tile.hasIcon ? tile : undefined);

/** @param {Installed} item */
export const installAvatar = (item) => avatar(titleOf(item), item.chart ? undefined : offerOf(item));

/** @param {{title: string, trail?: [string, string][], picture?: Child, subtitle?: Child, actions?: Child}} parts */
export function pageHeader({ title, trail, picture, subtitle, actions }) {
  return h(
    'div',
    { class: 'page-header' },
    trail &&
      h(
        'nav',
        { class: 'trail', 'aria-label': 'Breadcrumb' },
        trail.map(([label, href]) => h('a', { href }, label)),
      ),
    h(
      'div',
      { class: 'heading' },
      picture,
      h('div', {}, h('h1', {}, title), subtitle && h('p', { class: 'subtitle' }, subtitle)),
    ),
    actions && h('div', { class: 'actions' }, actions),
  );
}

/** @param {string} title @param {Child[]} content */
export const card = (title, ...content) => h('section', { class: 'card stack' }, title && h('h2', {}, title), content);

/** @param {Child[]} text */
export const muted = (...text) => h('p', { class: 'muted' }, text);

/** Labelled values; those that are empty are left out. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value && !(Array.isArray(value) && !value.length));
  return h(
    'dl',
    { class: 'facts' },
    known.map(([label, value]) => h('div', {}, h('dt', {}, label), h('dd', {}, value))),
  );
}

/** A table that becomes a list of cards on a phone. A column with no title holds actions. @param {string[]} columns @param {Child[][]} rows */
export function table(columns, rows) {
  const titles = columns.map((title) => h('th', { scope: 'col' }, title || h('span', { class: 'unseen' }, 'Actions')));
  const body = rows.map((cells) =>
    h(
      'tr',
      {},
      cells.map((cell, at) => h('td', { 'data-label': columns[at] }, h('div', {}, cell))),
    ),
  );
  return h('div', { class: 'table' }, h('table', {}, h('thead', {}, h('tr', {}, titles)), h('tbody', {}, body)));
}

/** @param {Child[]} items */
export const lines = (items) =>
  h(
    'ul',
    { class: 'lines' },
    items.map((item) => h('li', {}, item)),
  );

/** A counted list, folded if it is long. @param {string} title @param {Child[]} items */
export function foldedList(title, items, open = items.length <= LONG_LIST) {
  const summary = h('summary', {}, title, h('span', { class: 'count' }, items.length));
  return items.length > 0 && h('details', { class: 'fold', open }, summary, lines(items));
}

/** @param {string} text */
export const codeBlock = (text) => h('pre', { tabindex: 0 }, h('code', {}, text));
