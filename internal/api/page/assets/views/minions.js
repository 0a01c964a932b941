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
  const hidden = (pool) => filters.state && readsNoIDs(pool) && pool.name === (filters.pool || pool.name);
  const blind = status.pools.filter((pool) => hidden(pool) || minions.some((m) => m.present === null && m.pool === pool.name));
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

const hasKey = (pool) => pool.masters.some((master) => master.identity || master.link === 'up' || master.link === 'down');

const readsNoIDs = (pool) => pool.transport === 'ws' || (pool.transport === 'tcp' && !hasKey(pool));

function cause(pool) {
  if (pool.transport === 'zeromq') return 'its subscribers are not asked for their ids. Remove `subscriber_ids: false` from the pool in saltweir’s config file.';
  if (pool.transport === 'ws') return 'a ws minion never gives its id when it subscribes, so no setting helps. Its last request shows when it was last heard.';
  return hasKey(pool)
    ? 'the ids of some subscribers could not be read. See in the masters’ view that each link is up, or that each master accepts saltweir’s identity.'
    : 'a tcp minion encrypts its id when it subscribes. In saltweir’s config file give the pool a `link`, or set `identity` and accept that key on the masters.';
}

// whyUnknown explains why a pool cannot tell whether a minion is present.
export const whyUnknown = (pool) => notice('info', `Presence is unknown in pool “${pool.name}”: `, prose(cause(pool)));
