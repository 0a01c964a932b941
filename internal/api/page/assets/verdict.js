// saltweir's verdict in one line, and what failed and why.

import { now } from './api.js';
import { html, joined } from './dom.js';
import { count, local, moment, number, sentence } from './format.js';

const words = { safe: 'Safe', at_risk: 'At risk', down: 'Down' };

export const headline = (status) => `${words[status.verdict]}: ${local(status.summary)}`;

// Pools may share a master.
const distinct = (masters) => [...new Map(masters.map((m) => [m.address, m])).values()];

const nameOf = (master) => (master.address.includes(master.name) ? master.address : `${master.name} (${master.address})`);

// facts are pairs of a label and a sentence.
export function facts(status, changes) {
  const masters = distinct(status.pools.flatMap((pool) => pool.masters));
  const ailing = masters.filter((m) => (m.state === 'down' || m.state === 'degraded') && !m.draining);
  return [
    ...ailing.map((m) => [sentence(m.state), `${nameOf(m)}${m.drained ? ', drained for maintenance' : ''}, since ${moment(m.since)}: ${local(m.reason)}.`]),
    // With nothing to serve, news of a failover would read as a rescue.
    status.pools.some((pool) => pool.ready) && lastMove(changes, ailing),
    ['Kept', status.kept_requests > 0 && `${count(status.kept_requests, 'request')} that minions gave up on, to be delivered if their master can still read them.`],
    ...status.pools.map((pool) => [
      status.pools.length > 1 ? `Pool “${pool.name}”` : 'Fleet',
      [served(status.fleet.find((fleet) => fleet.pool === pool.name)), service(pool)].filter(Boolean).join(' ')]),
  ].filter((fact) => fact && fact[1]);
}

// A move stays news for an hour, and for as long as the master that was left is failing.
function lastMove(changes, ailing) {
  const move = changes.findLast((event) => event.type === 'master.changed');
  const explained = ailing.some((m) => m.address === move?.from);
  if (!move || (!explained && now() - new Date(move.time) > 3600e3)) return null;
  const where = [move.from && `from ${move.from}`, move.to && `to ${move.to}`].filter(Boolean).join(' ');
  const when = `${sentence(where)}, at ${moment(move.time)}`;
  return [move.planned ? 'Moved' : 'Failed over', explained ? `${when}.` : `${when}. The cause: ${local(move.reason)}.`];
}

// A passive host serves none, and that is no news.
const served = (fleet) => fleet?.expected > 0 && !fleet.passive && `${number(fleet.served)} of ${count(fleet.expected, 'minion')} served.`;

// service says where to run jobs. A standby has no minions, so a job run there meets silence unless the link relays it.
export function service(pool) {
  if (pool.held_requests > 0) return `Holding ${count(pool.held_requests, 'request')} for the first master that comes back.`;
  const active = pool.masters.filter((m) => pool.ready && m.active && !m.fallback).map(nameOf);
  if (active.length === 0) return 'No master can run its jobs now.';
  if (pool.any_master) return 'Run jobs on any live master.';
  if (active.length === 1) return `Run jobs on ${active[0]}.`;
  return `Run jobs on each of ${active.join(', ')}, or on any one if they are a cluster.`;
}

// passive tells the reader of a pair's idle host where the traffic is.
export function passive({ pair, fleet }) {
  if (pair?.role !== 'passive') return !pair && fleet.some((pool) => pool.passive) && 'This host is passive: the other host of its pair has the minions.';
  const other = /^https?:\/\//.test(pair.peer_url) ? html('a', { href: pair.peer_url + location.hash }, pair.peer) : pair.peer;
  const addresses = joined(pair.addresses, ', ');
  return [html('strong', {}, 'This host is passive. '), pair.holder
    ? [other, ' holds ', addresses, ', and has the minions’ requests.']
    : ['It does not hold ', addresses, ', and has not heard that ', other, ' does.']];
}
