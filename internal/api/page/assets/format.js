// Numbers and times as people read them.

import { now } from './api.js';

export const number = (n) => n.toLocaleString('en-US');

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const short = (n) => String(Number(n.toPrecision(n < 10 ? 2 : 3)));

export function duration(seconds) {
  if (seconds === 0) return '0';
  return seconds < 1 ? `${Number((seconds * 1000).toFixed(seconds < 0.001 ? 2 : seconds < 0.01 ? 1 : 0))} ms` : `${short(seconds)} s`;
}

export function bytes(n) {
  if (n < 1024) return `${n} B`;
  return n < 1024 ** 2 ? `${short(n / 1024)} KiB` : `${short(n / 1024 ** 2)} MiB`;
}

// span gives a length of time in its largest useful unit.
export function span(seconds) {
  if (seconds < 120) return `${Math.max(Math.floor(seconds), 0)}\u00a0s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)}\u00a0min`;
  return seconds < 48 * 3600 ? `${Math.floor(seconds / 3600)}\u00a0h` : `${Math.floor(seconds / 86400)}\u00a0days`;
}

export const age = (time) => span((now() - new Date(time)) / 1000);

export const ago = (time) => `${age(time)} ago`;

const days = new Intl.DateTimeFormat('en-GB', { day: 'numeric', month: 'short' });
const times = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });

// clock adds the date to a time that is not of today.
export function clock(time) {
  const date = new Date(time);
  const today = new Date(now());
  const year = date.getFullYear() === today.getFullYear() ? '' : ` ${date.getFullYear()}`;
  return (date.toDateString() === today.toDateString() ? '' : `${days.format(date)}${year} `) + times.format(date);
}

export const moment = (time) => `${clock(time)} (${ago(time)})`;

// zone names the browser's time zone, which is that of every time on the page.
export const zone = () => new Intl.DateTimeFormat('en-GB', { timeZoneName: 'short' }).formatToParts(now()).at(-1).value;

// local puts the times in one of saltweir's sentences, which are UTC, into that zone.
export const local = (text) => text.replace(/\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g, (time) => (Date.parse(time) ? clock(time) : time));
