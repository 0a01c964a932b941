// One minion: where it is, whether each standby would take it, and what it has done.

import { all, exactly, find, follower, get } from '../api.js';
import { badge, html, joined, mono, muted, prose } from '../dom.js';
import { ago, duration, moment, number } from '../format.js';
import { card, empty, facts, foot, notice, section, table, when } from '../parts.js';
import { state } from '../pools.js';
import { href, link, toJob, toMaster } from '../route.js';
import { eventTable } from './events.js';
import { answer, noJobs } from './jobs.js';
import { presence, whyUnknown } from './minions.js';
import { requestTable, routine } from './requests.js';

const limit = 5; // rows in each list
const events = follower(limit);

export const tab = 'minions';

export const title = ({ id }) => id || 'Minion';

// An id is one minion in all pools, so a pool in the address narrows nothing.
export async function load({ id }) {
  if (!id) return {};
  const minion = exactly(id);
  return all({
    minion: find('minion', { id }),
    readiness: get('readiness', { limit: 1 }),
    jobs: get('jobs', { involving: id, limit }),
    auths: get('traces', { minion, kind: 'auth', limit }),
    failed: get('traces', { minion, view: 'failed', routine: 'false', limit }),
    slowest: get('traces', { minion, view: 'slowest', limit }),
    events: events({ minion }),
  });
}

export function draw({ minion, readiness, jobs, auths, failed, slowest, events: journal }, { id }, status) {
  if (!id) return card(empty('This address names no minion. ', link(href('minions'), 'Search for one'), '.'));
  const more = (view, filters, total) => total > limit && link(href(view, filters), `All ${number(total)}`);
  const own = { minion: exactly(id) };
  const requests = (name, words, filters, page, none, note) => section(name, words, more('requests', { ...own, ...filters }, page.total),
    card(requestTable(page, { none, named: false }), note && foot([note])));
  const pool = status.pools.find(({ name }) => name === minion?.pool);
  return [
    html('div', {},
      !minion && notice('info', 'It is not in the roster: no master has accepted it through this saltweir, or it was forgotten. ', link(href('minions', { q: id }), 'Search for it'), '.'),
      minion?.present === null && pool && whyUnknown(pool),
      minion && [whereabouts(minion), section('standbys', 'Standbys', false, card(standbys(minion, readiness, status)))]),
    section('jobs', 'Jobs', more('jobs', { minion: id }, jobs.total), card(table([
      { title: 'Function', as: 'lead', cell: (job) => toJob(job.jid, job.function || job.jid) },
      { title: 'Its return', as: 'side', cell: (job) => (job.return ? answer(job.return) : job.missing_known ? badge('warning', 'no return') : badge('none', 'not known')) },
      { title: 'Time', cell: (job) => when(job.time) },
      { title: 'Jid', cell: (job) => muted(mono(job.jid)) },
      { title: 'Took', as: 'figure', cell: (job) => job.return && duration(job.return.seconds) },
    ], jobs.jobs, { key: (job) => job.jid, none: noJobs(jobs.keys, 'No job of it is kept.') }))),
    requests('auths', 'Auths', { kind: 'auth' }, auths, `None is among the requests that are kept.${minion?.last_sign_in ? ` Its last was ${ago(minion.last_sign_in)}.` : ''}`),
    requests('failed', 'Failed requests', { view: 'failed' }, failed, 'None is kept.', routine(failed, own)),
    requests('slowest', 'Slowest requests of the hour', { view: 'slowest' }, slowest, 'None is kept.'),
    section('events', 'Events', journal.more && link(href('events', own), 'All'), card(eventTable(journal.events, { named: false }))),
  ];
}

function whereabouts(minion) {
  const place = ({ address, pool, master }) => html('p', {}, mono(address), ` in “${pool}”, on `, toMaster(master, pool));
  return facts({
    Presence: presence(minion),
    Address: mono(minion.address),
    Master: toMaster(minion.master, minion.pool),
    Pool: minion.pool,
    Key: badge(minion.key === 'accepted' ? 'good' : 'warning', minion.key),
    Protocol: minion.protocol_version > 0 && String(minion.protocol_version),
    'Last auth': minion.last_sign_in && moment(minion.last_sign_in),
    'Last request': minion.last_request && moment(minion.last_request),
    Subscriptions: minion.subscriptions.length > 1 && minion.subscriptions.map(place),
    'Fingerprint, up to Salt 3007': minion.fingerprint && html('span', { class: 'id long' }, minion.fingerprint),
    'Fingerprint, on Salt 3008': minion.fingerprint_pem && html('span', { class: 'id long' }, minion.fingerprint_pem),
  });
}

const answers = {
  accepted: ['good', 'accepts it', ''],
  pending: ['warning', 'has not accepted it', 'Accept its key there with `salt-key -a`, or a failover leaves it out.'],
  rejected: ['critical', 'rejects it', 'Its key is rejected there, or another is held for its id. At a failover it exits, unless it sets `rejected_retry`.'],
  '': ['none', 'not checked yet', 'It is checked at its next auth, or at once with the link.'],
};
const refusal = ['warning', 'would refuse it', 'That master would not serve its protocol or its algorithms.'];

function standbys(minion, readiness, status) {
  const rows = minion.standbys.map((one) => {
    const [tone, words, advice] = answers[one.answer] ?? refusal;
    const master = status.pools.find((pool) => pool.name === one.pool)?.masters.find((m) => m.address === one.address);
    const wrongKey = readiness.standbys.some((s) => s.pool === one.pool && s.address === one.address && s.key_matches === false);
    return { ...one, tone, words, master, advice: joined([wrongKey && 'But minions would refuse that master’s own key.', advice && prose(advice)], ' ') };
  });
  const alone = status.pools.find((pool) => pool.name === minion.pool)?.masters.length === 1;
  const none = alone ? 'Its pool has no standby.' : readiness.enabled ? 'No standby has been checked.' : prose('Standbys are not checked, since `readiness.enabled` is false.');
  return table([
    { title: 'Standby', as: 'lead', cell: (row) => toMaster(row.address, row.pool) },
    { title: 'Answer', as: 'side tight', cell: (row) => badge(row.tone, row.words) },
    { title: 'State', as: 'tight', cell: (row) => row.master && state(row.master) },
    rows.some((row) => row.advice.length > 0) && { title: 'Note', as: 'wide muted', cell: (row) => row.advice },
  ], rows, { none });
}
