// The address of a view: `#/NAME?FILTERS`. It is all the state that the page has.

import { html } from './dom.js';

// Bookmarks may hold these anchors, which named sections of one long page.
const anchors = new Map([
  ...['masters', 'minions', 'jobs', 'requests', 'events'].map((name) => [`#${name}`, `#/${name}`]),
  ['#pools', '#/masters'],
  ['#traffic', '#/?section=traffic'],
  ['#findings', '#/?section=findings'],
]);

export function here() {
  const hash = anchors.get(location.hash) ?? location.hash;
  const [, name = '', query = ''] = hash.match(/^#\/([^?]*?)\/?(?:\?(.*))?$/s) ?? [];
  return { name, filters: Object.fromEntries(new URLSearchParams(query)) };
}

// href leaves out the filters that are empty.
export function href(name, filters = {}) {
  const query = String(new URLSearchParams(Object.entries(filters).filter(([, value]) => value)));
  return `#/${name}${query && `?${query}`}`;
}

// turned is the address of another page of this view.
export const turned = (changes) => href(here().name, { ...here().filters, ...changes });

// narrowed is the address of this view under other filters, at its first page.
export function narrowed(changes) {
  const kept = Object.entries(here().filters).filter(([name]) => !/(offset|until|before)$/.test(name));
  return href(here().name, { ...Object.fromEntries(kept), ...changes });
}

// go shows a view before it returns, so that the next key that is typed finds it there.
export function go(address, { replace = false } = {}) {
  if (replace) history.replaceState(history.state, '', address);
  else history.pushState(null, '', address);
  dispatchEvent(new Event('hashchange'));
}

export const link = (address, ...children) => html('a', { href: address }, children);

const named = (address, text) => text && html('a', { href: address, class: 'id' }, text);

export const toMinion = (id) => named(href('minion', { id }), id);

export const toJob = (jid, text = jid) => named(href('job', { jid }), text);

export const toMaster = (master, pool) => named(href('masters', { pool, master }), master);
