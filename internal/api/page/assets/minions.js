// The roster. saltweir searches and pages it, so its size does not matter here.

import { get, glob, poll } from './api.js';
import { badge, byId, html, show } from './dom.js';
import { age, ago, count, number } from './format.js';

const pageSize = 10;
const typingPause = 150;

// startMinions tells onPick the id of a minion that was clicked.
export function startMinions(onPick) {
  const [search, state] = [byId('minion-search'), byId('minion-state')];
  let trail = []; // the `after` of each page up to this one
  let next = '';

  const refresh = poll({
    every: 2000,
    load: () => get('minions', { ...selection(search.value.trim()), state: state.value, after: trail.at(-1), limit: pageSize }),
    done(page) {
      next = page.next;
      showPage(page, trail.length * pageSize);
    },
    failed(error) {
      show(byId('minion-note'), `Not up to date: ${error.message}`);
    },
  });
  function turn(to) {
    [trail, next] = [to, ''];
    refresh();
  }

  let typing;
  search.addEventListener('input', () => {
    clearTimeout(typing);
    typing = setTimeout(() => turn([]), typingPause);
  });
  state.addEventListener('change', () => turn([]));
  byId('minion-next').addEventListener('click', () => next && turn([...trail, next]));
  byId('minion-previous').addEventListener('click', () => turn(trail.slice(0, -1)));
  byId('minion-list').addEventListener('click', (event) => {
    if (event.target.matches('button')) onPick(event.target.textContent);
  });
  document.addEventListener('keydown', (event) => {
    if (event.key !== '/' || event.target.matches('input, select')) return;
    event.preventDefault();
    search.focus();
  });
}

function selection(text) {
  const isAddress = /^(\d{1,3}(\.\d{1,3}){3}|[\da-f]*(:[\da-f]*){2,})(\/\d+)?$/i.test(text);
  return isAddress ? { address: text } : { id: glob(text) };
}

function showPage({ minions, total, next, counts }, skipped) {
  const titles = ['Minion', 'Presence', 'Address', 'Master', 'Last request'];
  show(byId('minion-list'), minions.length === 0
    ? html('p', { class: 'empty' }, counts.known === 0 ? 'No minion is known yet. One appears here once a master has answered it.' : 'No minion matches.')
    : html('table', {},
      html('thead', {}, html('tr', {}, titles.map((title) => html('th', { scope: 'col' }, title)))),
      html('tbody', {}, minions.map(row))));
  show(byId('minion-note'), [
    minions.length > 0 && `${number(skipped + 1)}–${number(skipped + minions.length)} of ${number(total)}`,
    counts.unverified > 0 && `${count(counts.unverified, 'id')} not yet answered by a master`,
    counts.unnamed > 0 && `${count(counts.unnamed, 'subscriber')} without an id`,
  ].filter(Boolean).join(' · '));
  // A button that is really disabled would drop the keyboard's focus.
  byId('minion-previous').ariaDisabled = skipped === 0;
  byId('minion-next').ariaDisabled = !next;
}

function row(minion) {
  const [tone, word] = minion.present === null ? ['none', 'unknown'] : minion.present ? ['good', 'present'] : ['warning', 'absent'];
  const last = minion.last_request ?? minion.last_sign_in;
  return html('tr', {},
    html('td', {}, html('button', { type: 'button', class: 'id link', title: 'Show its requests' }, minion.id)),
    html('td', {},
      badge(tone, word),
      minion.since && html('span', { class: 'muted' }, ` for ${age(minion.since)} `),
      minion.key !== 'accepted' && badge('warning', `key ${minion.key}`)),
    html('td', { class: 'id' }, minion.address),
    html('td', { class: 'id' }, minion.master),
    html('td', { class: 'muted' }, last ? ago(last) : '–'));
}
