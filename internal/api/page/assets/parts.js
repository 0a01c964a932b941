// What views are made of.

import { html, joined, muted } from './dom.js';
import { clock, count, number } from './format.js';
import { turned } from './route.js';

export const pageSize = 25;

// section takes what stands beside its heading, and then its content.
export const section = (id, title, aside, ...children) =>
  html('section', { id }, html('div', { class: 'heading' }, html('h2', {}, title), aside), children);

export const card = (...children) => html('div', { class: 'card' }, children);

export const empty = (...children) => html('p', { class: 'empty' }, children);

export const notice = (tone, ...children) => html('p', { class: `notice ${tone}` }, children);

export const when = (time) => html('time', { datetime: time }, clock(time));

// facts leaves out those that are empty.
export const facts = (all) => html('dl', { class: 'card facts' },
  Object.entries(all).map(([name, value]) => value && html('div', {}, html('dt', {}, name), html('dd', {}, value))));

// table takes columns of { title, cell, as }. The words of `as` are classes; on a
// phone, lead and side share a row's first line, wide has a line to itself, and
// labelled keeps its title. With key, rows are live: see held in dom.js.
// total counts the rows of all pages, since a list may shrink under its reader.
export function table(columns, rows, { key, none, mark, total } = {}) {
  if (rows.length === 0) return empty(total > 0 ? `This page is past the end of the list, which now has ${count(total, 'row')}.` : none);
  const shown = columns.filter(Boolean);
  return html('table', { class: 'rows' },
    html('thead', {}, html('tr', {}, shown.map(({ title, as }) => html('th', { scope: 'col', class: as }, title)))),
    html('tbody', { 'data-live': key && location.hash }, rows.map((row) => html('tr', { 'data-key': key?.(row), class: mark?.(row) },
      shown.map(({ title, cell, as }) => html('td', { class: as, 'data-title': as?.includes('labelled') ? title : undefined }, cell(row)))))));
}

export const foot = (notes, ...children) =>
  html('div', { class: 'foot' }, html('span', {}, joined(notes), html('span', { class: 'paused' }, 'New rows wait while you look')), children);

// turn stays a link when there is nowhere to go, since it may have the keyboard's focus.
export const turn = (words, changes, possible) => html('a', {
  class: 'button', href: turned(possible ? changes : {}), 'aria-disabled': String(!possible),
  click: ({ target }) => target.closest('.card').getBoundingClientRect().top < 0 && target.closest('.card').scrollIntoView(),
}, words);

const offsetIn = (filters, name) => Math.max(parseInt(filters[name], 10) || 0, 0);

// pager ends a list of which `shown` rows out of `total` are there. The filter
// `name` holds the offset, and later pages are pinned to `until`, if there is one.
export function pager(filters, { shown, total, name = 'offset', until, notes = [] }) {
  const offset = offsetIn(filters, name);
  const earlier = Math.max(Math.min(offset, total) - pageSize, 0);
  const range = shown > 0 && `${number(offset + 1)}–${number(offset + shown)} of ${number(total)}`;
  if (!range && !offset && !notes.some(Boolean)) return false;
  return foot([range, ...notes], (offset > 0 || shown < total) && [
    turn('Previous', { [name]: earlier, until: earlier && filters.until }, offset > 0),
    turn('Next', { [name]: offset + shown, until: filters.until ?? until }, offset + shown < total)]);
}

// paged is a card of rows that have all been fetched.
export function paged(columns, rows, filters, { name, none, notes }) {
  const offset = offsetIn(filters, name);
  const shown = rows.slice(offset, offset + pageSize);
  return card(table(columns, shown, { none, total: rows.length }), pager(filters, { shown: shown.length, total: rows.length, name, notes }));
}

// some lists the first items of total.
export const some = (items, total) => [joined(items, ', '), total > items.length && muted(` and ${number(total - items.length)} more`)];
