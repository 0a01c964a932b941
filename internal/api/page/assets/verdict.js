// Shows saltweir's verdict in one line, and below it what failed and why.

import { now } from './api.js';
import { ago, clock, count, number, sentence } from './format.js';

const words = { safe: 'Safe', at_risk: 'At risk', down: 'Down' };

// Pools may share a master.
const distinct = (masters) => [...new Map(masters.map((m) => [m.address, m])).values()];

const nameOf = (master) => (master.address.includes(master.name) ? master.address : `${master.name} (${master.address})`);

// verdict's facts are pairs of a label and a sentence.
export function verdict({ status, changes }) {
  const masters = distinct(status.pools.flatMap((pool) => pool.masters));
  const ailing = masters.filter((m) => (m.state === 'down' || m.state === 'degraded') && !m.draining);
  const facts = [
    ...ailing.map((m) => [sentence(m.state), `${nameOf(m)}${m.drained ? ', drained for maintenance' : ''}, since ${clock(m.since)} (${ago(m.since)}): ${m.reason}.`]),
    // With nothing to serve, news of a failover would read as a rescue.
    status.pools.some((pool) => pool.ready) && lastMove(changes, ailing),
    ['Kept', kept(status)],
    ['Fleet', [served(status), service(status)].filter(Boolean).join(' ')],
  ];
  return { tone: status.tone, headline: `${words[status.verdict]}: ${status.summary}`, facts: facts.filter((fact) => fact && fact[1]) };
}

// A move stays news for an hour, and for as long as the master that was left is failing.
function lastMove(changes, ailing) {
  const move = changes.findLast((event) => event.type === 'master.changed');
  const explained = ailing.some((m) => m.address === move?.from);
  if (!move || (!explained && now() - new Date(move.time) > 3600e3)) return null;
  const where = [move.from && `from ${move.from}`, move.to && `to ${move.to}`].filter(Boolean).join(' ');
  const when = `${sentence(where)}, at ${clock(move.time)} (${ago(move.time)})`;
  return [move.planned ? 'Moved' : 'Failed over', explained ? `${when}.` : `${when}. The cause: ${move.reason}.`];
}

function served({ fleet }) {
  const of = (pool) => `${number(pool.served)} of ${count(pool.expected, 'minion')} served${fleet.length > 1 ? ` in “${pool.pool}”` : ''}.`;
  return fleet.filter((pool) => pool.expected > 0).map(of).join(' ');
}

function kept(status) {
  return status.kept_requests > 0 && `${count(status.kept_requests, 'request')} that minions gave up on, to be delivered once their master has room.`;
}

function service({ pools }) {
  const held = pools.reduce((sum, pool) => sum + pool.held_requests, 0);
  if (held > 0) return `Holding ${count(held, 'request')} for the first master that comes back.`;
  // A standby has no minions, so a job run there meets silence.
  const active = pools.length === 1 && pools[0].policy === 'failover' && pools[0].masters.find((m) => m.active);
  return active ? `Run jobs on ${nameOf(active)}.` : '';
}
