// Says in one line whether the fleet is safe, and below it what failed and why.

import { now } from './api.js';
import { ago, clock, count, number, sentence } from './format.js';

const list = (items) => new Intl.ListFormat('en-GB').format(items);

// Pools may share a master.
const distinct = (masters) => [...new Map(masters.map((m) => [m.address, m])).values()];

const nameOf = (master) => (master.address.includes(master.name) ? master.address : `${master.name} (${master.address})`);

// verdict's facts are pairs of a label and a sentence.
export function verdict({ status, standbys, changes, counts }) {
  const masters = distinct(status.pools.flatMap((pool) => pool.masters));
  const ailing = masters.filter((m) => (m.state === 'down' || m.state === 'degraded') && !m.draining);
  const [tone, headline] = judge(status, ailing) ?? judgeCalm(status, masters, standbys, counts);
  const facts = [
    ...ailing.map((m) => [sentence(m.state), `${nameOf(m)}${m.drained ? ', drained for maintenance' : ''}, since ${clock(m.since)} (${ago(m.since)}): ${m.reason}.`]),
    // With nothing to serve, news of a failover would read as a rescue.
    status.pools.some((pool) => pool.ready) && lastMove(changes, ailing),
    ['Fleet', [presence(counts, status), service(status)].filter(Boolean).join(' ')],
  ];
  return { tone, headline, facts: facts.filter((fact) => fact && fact[1]) };
}

function judge({ pools, findings }, ailing) {
  const has = (code) => findings.some((finding) => finding.code === code);
  const unserved = pools.filter((pool) => !pool.ready);
  if (unserved.length > 0) return judgeOutage(pools, unserved);
  if (has('wrong_publish_port')) return ['critical', 'Minions may miss jobs: a master sends them to the wrong publish port'];
  if (findings.some((finding) => finding.severity === 'critical')) return ['critical', 'Minions are served, but a failover would cut some off'];

  if (ailing.length > 0) {
    const who = ailing.length === 1 ? `master ${ailing[0].address} is ${ailing[0].state}` : `${ailing.length} masters are failing`;
    return ['warning', `Minions are served, but ${who}${has('no_standby') ? ' and no standby is left' : ''}`];
  }
  if (has('no_standby')) return ['warning', 'Minions are served, but there is no standby'];
  const warnings = findings.filter((finding) => finding.severity === 'warning').length;
  if (warnings > 0) return ['warning', `Minions are served, but ${count(warnings, 'finding')} ${warnings === 1 ? 'needs' : 'need'} attention`];
  return null;
}

function judgeCalm({ pools }, masters, standbys, counts) {
  // Healthy masters say nothing of the way from the minions to saltweir.
  if (counts && counts.unnamed + counts.unverified === 0) {
    if (counts.known === 0) return ['info', 'Ready, and waiting for the first minion'];
    if (counts.present < counts.known / 2) return ['warning', 'The masters are up, but most minions are absent'];
  }
  const drained = masters.filter((m) => m.drained).map((m) => m.address);
  if (drained.length > 0) return ['info', `Minions are served, with ${list(drained)} drained for maintenance`];
  if (masters.some((m) => m.state === 'unknown')) return ['info', 'Minions are served, and a master is still being checked'];
  const covered = pools.every((pool) => standbys.some((standby) => standby.pool === pool.name && standby.ready));
  return ['good', covered ? 'All is well: minions are served, and a standby is ready' : 'Minions are served, and every master is up'];
}

function judgeOutage(pools, unserved) {
  const masters = unserved.flatMap((pool) => pool.masters);
  if (masters.length > 0 && masters.every((m) => m.state === 'unknown')) return ['info', 'Starting: the masters are being checked'];
  const lack = masters.some((m) => m.state === 'up' || m.state === 'degraded') ? 'no master is in service' : 'no master is live';
  if (unserved.length === pools.length) return ['critical', `Minions are cut off: ${lack}`];
  const names = list(unserved.map((pool) => `“${pool.name}”`));
  const otherLanes = unserved.every((pool) => pool.policy === 'lane') && pools.some((pool) => pool.policy === 'lane' && pool.ready);
  if (otherLanes) return ['critical', `In lane ${names} ${lack}; the other lanes still serve`];
  return ['critical', `Minions of pool ${names} are cut off: ${lack}`];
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

function presence(counts, { pools }) {
  if (!counts) return '';
  // Minions on tcp, and those that no master has yet answered, are connected without being listed as present.
  if (counts.unnamed + counts.unverified > 0) {
    return `${count(pools.reduce((sum, pool) => sum + pool.subscribers, 0), 'subscriber')} connected.`;
  }
  if (counts.known === 0) return 'No minion has connected yet.';
  return `${number(counts.present)} of ${count(counts.known, 'minion')} present.`;
}

function service({ pools }) {
  const held = pools.reduce((sum, pool) => sum + pool.held_requests, 0);
  if (held > 0) return `Holding ${count(held, 'request')} for the first master that comes back.`;
  // A standby has no minions, so a job run there meets silence.
  const active = pools.length === 1 && pools[0].policy === 'failover' && pools[0].masters.find((m) => m.active);
  return active ? `Run jobs on ${nameOf(active)}.` : '';
}
