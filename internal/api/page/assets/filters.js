// The controls above a view. Each stands for one filter in its address.

import { byId, html, mono, show } from './dom.js';
import { go, here, narrowed } from './route.js';

const typingPause = 150;
let typing; // a timer, while the address lags behind the search field

export const search = (label, placeholder) => () => html('input', {
  type: 'search', name: 'q', 'aria-label': label, 'aria-keyshortcuts': '/', placeholder, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false',
});

// choice takes pairs of a value and its words. It also offers what the address holds, such as a master that has since left.
export const choice = (name, label, options) => (filters) => {
  const chosen = filters[name] ?? '';
  const offered = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  return html('select', { name, 'aria-label': label }, offered.map(([value, words]) => html('option', { value }, words)));
};

// chip shows a filter that came with a link, and takes it off.
export const chip = (name, label) => (filters) => filters[name] &&
  html('a', { class: 'chip', href: narrowed({ [name]: '' }), title: 'Remove this filter' }, `${label} `, mono(filters[name]), ' ×');

export const poolChoice = ({ pools }) => (pools.length > 1
  ? choice('pool', 'Pool', [['', 'Any pool'], ...pools.map(({ name }) => [name, name])])
  : chip('pool', 'Pool'));

export function masterChoice({ pools }) {
  const addresses = new Set(pools.flatMap((pool) => pool.masters.map((master) => master.address)));
  return choice('master', 'Master', [['', 'Any master'], ...[...addresses].map((address) => [address, address])]);
}

export function showFilters(controls, filters) {
  show(byId('filters'), controls.map((control) => control(filters)));
  for (const field of byId('filters').querySelectorAll('[name]')) {
    const value = filters[field.name] ?? '';
    if (field.value !== value && !(typing && field.type === 'search')) field.value = value;
  }
}

// stopTyping drops what was typed for a view that has been left.
export function stopTyping() {
  clearTimeout(typing);
  typing = undefined;
}

export function startFilters() {
  const apply = (replace) => {
    const fields = [...byId('filters').querySelectorAll('[name]')];
    stopTyping();
    go(narrowed(Object.fromEntries(fields.map((field) => [field.name, field.value]))), { replace });
  };
  byId('filters').addEventListener('input', ({ target }) => {
    if (target.type !== 'search') return apply(false);
    stopTyping();
    // Back should leave a search, and not take its letters away one by one.
    typing = setTimeout(() => apply(Boolean(here().filters.q)), typingPause);
  });
  document.addEventListener('keydown', (event) => {
    if (event.key !== '/' || event.ctrlKey || event.metaKey || event.target.matches('input')) return;
    event.preventDefault();
    if (!byId('filters').querySelector('input')) go('#/minions');
    scrollTo(0, 0);
    byId('filters').querySelector('input').focus();
    byId('filters').querySelector('input').select();
  });
}
