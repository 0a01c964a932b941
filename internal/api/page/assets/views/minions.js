// The roster. saltweir searches and pages it, so its size does not matter here.

import { all, get } from '../api.js';
import { badge, html, mono, muted, prose } from '../dom.js';
import { choice, masterChoice, poolChoice, search } from '../filters.js';
import { age, ago, count } from '../format.js';
import { card, notice, pageSize, pager, section, table } from '../parts.js';
import { href, link, toMinion } from '../route.js';
import { jobTable } from './jobs.js';

export const title = () => 'Minions';

export const controls = (status) => [
  search('Search minions', 'Id, address or jid'),
  choice('state', 'Presence', [['', 'Any presence'], ['present', 'Present'], ['absent', 'Absent'], ['unknown', 'Unknown']]),
  masterChoice(status),
  poolChoice(status),
];

// Six digits in a row are more often a part of a jid than of an id, so both are looked for.
export const load = ({ q = '', state, pool, master, offset }) => all({
  page: get('minions', { q, state, pool, master, offset, limit: pageSize }),
  jobs: /^\s*\d{6}/.test(q) && get('jobs', { q, polls: true, limit: 5 }),
});

export function draw({ page: { minions, total, counts }, jobs }, filters, status) {
  // A filter by presence hides the very rows that would show a pool to be blind.
  const keyless = (pool) => filters.state && pool.transport !== 'zeromq' && !hasIdentity(pool) && pool.name === (filters.pool || pool.name);
  const blind = status.pools.filter((pool) => keyless(pool) || minions.some((m) => m.present === null && m.pool === pool.name));
  const roster = card(
    table([
      { title: 'Minion', as: 'lead', cell: (m) => toMinion(m.id) },
      { title: 'Presence', as: 'side', cell: (m) => [presence(m), m.key !== 'accepted' && [' ', badge('warning', `key ${m.key}`)]] },
      { title: 'Address', as: 'labelled', cell: (m) => mono(m.address) },
      { title: 'Master', as: 'labelled', cell: (m) => mono(m.master) },
      status.pools.length > 1 && { title: 'Pool', as: 'labelled', cell: (m) => m.pool },
      { title: 'Last request', as: 'labelled', cell: (m) => (m.last_request ? ago(m.last_request) : '–') },
    ], minions, { total, none: counts.known === 0 ? 'No minion is known yet. One appears here once a master has answered it.' : 'No minion matches.' }),
    pager(filters, { shown: minions.length, total, notes: [
      counts.unverified > 0 && `${count(counts.unverified, 'id')} not yet answered by a master`,
      counts.unnamed > 0 && `${count(counts.unnamed, 'subscriber')} without an id`] }));
  return [
    html('div', {}, blind.map(whyUnknown), jobs.total > 0 &&
      section('found-jobs', 'Jobs with that jid', link(href('jobs', { q: filters.q }), 'Search jobs'), card(jobTable(jobs)))),
    (minions.length > 0 || !(jobs.total > 0)) && roster,
  ];
}

export function presence({ present, since }) {
  const [tone, word] = present === null ? ['none', 'unknown'] : present ? ['good', 'present'] : ['warning', 'absent'];
  return [badge(tone, word), since && muted(` for ${age(since)}`)];
}

const hasIdentity = (pool) => pool.masters.some((master) => master.identity);

// whyUnknown explains why a pool cannot tell whether a minion is present.
export function whyUnknown(pool) {
  let why = 'its subscribers are not asked for their ids. Remove `subscriber_ids: false` from the pool in saltweir’s config file.';
  if (pool.transport !== 'zeromq') {
    why = hasIdentity(pool)
      ? 'saltweir’s identity could not read the id of some subscribers. See that each master accepts its key: the masters’ view says which does not.'
      : `a ${pool.transport} minion encrypts its id when it subscribes. Set \`identity\` in saltweir’s config file, and accept that key on the masters.`;
  }
  return notice('info', `Presence is unknown in pool “${pool.name}”: `, prose(why));
}
