// Times and counts, as people read them.
import { h } from './dom.js';

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ['year', 31_536_000],
  ['day', 86_400],
  ['hour', 3600],
  ['minute', 60],
];
const relative = new Intl.RelativeTimeFormat('en');
const localTime = new Intl.DateTimeFormat('en-GB', {
  weekday: 'short',
  day: 'numeric',
  month: 'short',
  year: 'numeric',
  hour: '2-digit',
  minute: '2-digit',
  timeZoneName: 'short',
});
const conjunction = new Intl.ListFormat('en-GB');

/** @param {string} timestamp */
function ago(timestamp) {
  const seconds = (Date.now() - Date.parse(timestamp)) / 1000;
  const unit = UNITS.find(([, size]) => seconds >= size);
  return unit ? relative.format(-Math.floor(seconds / unit[1]), unit[0]) : 'just now';
}

/** @param {string} timestamp */
export function age(timestamp) {
  if (Number.isNaN(Date.parse(timestamp))) return '';
  return h('time', { datetime: timestamp, title: new Date(timestamp).toLocaleString() }, ago(timestamp));
}

/** A date and a time in the browser's zone, which it names. @param {string} timestamp */
export const moment = (timestamp) => localTime.format(new Date(timestamp));

export function refreshAges() {
  for (const time of document.querySelectorAll('time')) time.textContent = ago(time.dateTime);
}

/** @param {number} number @param {string} noun One whose plural ends in a plain s. */
export const count = (number, noun) => `${number} ${noun}${number === 1 ? '' : 's'}`;

/** `a, b and c`. @param {string[]} items */
export const inWords = (items) => conjunction.format(items);

/** Begins a clause of the server's with a capital. @param {string} clause */
export const sentence = (clause) => clause.replace(/^[a-z](?=[a-z]*\s)/, (letter) => letter.toUpperCase());

/** A message of the server's as a sentence, with the commands that it has in backticks set as code. @param {string} message */
export const prose = (message) =>
  sentence(message)
    .split(/`([^`]+)`/)
    .map((part, at) => (at % 2 ? h('code', {}, part) : part));

/** A publisher's date, or its text as it is where that is no ISO date. @param {string} text */
export function day(text) {
  const [date] = /^\d{4}-\d\d-\d\d/.exec(text) ?? [''];
  if (Number.isNaN(Date.parse(date))) return text;
  return new Date(date).toLocaleDateString('en', { dateStyle: 'medium', timeZone: 'UTC' });
}

/** `wildcardDomain` becomes `Wildcard domain`. @param {string} name */
export function words(name) {
  const spaced = name.replace(/([a-z\d])([A-Z])/g, '$1 $2').replace(/([A-Z])([A-Z][a-z]{2})/g, '$1 $2');
  const lowered = spaced.replaceAll('_', ' ').replace(/ [A-Z][a-z]/g, (start) => start.toLowerCase());
  return lowered.charAt(0).toUpperCase() + lowered.slice(1);
}
