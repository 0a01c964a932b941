// What the overview and the masters' view both say of a pool and its masters.

import { all, get } from './api.js';
import { badge, html, muted } from './dom.js';
import { age, ago, count, number, span } from './format.js';

export const stateTones = { up: 'good', degraded: 'warning', down: 'critical', unknown: 'none' };

// members joins, for each master of a pool, its status with its readiness, its link and its running jobs.
export const members = (pool, { readiness, link, running }) => pool.masters.map((master) => ({
  ...master,
  running: running[master.address],
  standby: readiness.standbys.find((s) => s.pool === pool.name && s.address === master.address),
  engine: link.pools.find((l) => l.name === pool.name)?.masters.find((m) => m.address === master.address),
}));

export function poolHeading(pool) {
  const host = pool.listen.includes(':') ? `[${pool.listen}]` : pool.listen;
  return html('div', { class: 'pool' },
    html('h3', {}, `Pool “${pool.name}”`),
    !pool.ready && badge('critical', 'not serving'),
    pool.moving && badge('info', 'about to move'),
    muted(`${pool.policy} · ${pool.transport} · ${host}:${pool.ret_port}, publishes on ${pool.publish_port}`));
}

export const unresolved = (pool) => pool.names.filter((name) => name.error).map((name) =>
  html('p', { class: 'remark' }, badge('warning', 'DNS'), ` ${name.name} does not resolve: ${name.error}`));

export const live = (master) => master.state === 'up' || master.state === 'degraded';

export const state = (master) => [badge(stateTones[master.state], master.state), master.state !== 'unknown' && muted(` for ${age(master.since)}`)];

export function roles(master) {
  const standby = !master.active && !master.drained && !master.draining && live(master);
  const held = { active: master.active, standby, fallback: master.fallback, drained: master.drained, leaving: master.draining, switched: master.switched };
  return Object.keys(held).filter((role) => held[role]).map((role) => [html('span', { class: `role ${role}` }, role), ' ']);
}

export const slots = (master) => `${number(master.in_flight)} of ${number(master.limit)} slots in use · ${number(master.queued)} queued`;

const resting = (master) => master.drained && master.idle;

const mastersOf = (status) => status?.pools.flatMap((pool) => pool.masters) ?? [];

// runningJobs asks, by address, for those of each master that might be stopped.
export const runningJobs = (status) =>
  all(Object.fromEntries(mastersOf(status).filter(resting).map(({ address }) => [address, get('running', { master: address })])));

// stoppable calls a master safe to stop only where `saltweir drain` would.
export function stoppable(master, status) {
  const { address, running } = master;
  if (!resting(master)) return '';
  if (mastersOf(status).some((m) => m.address === address && !resting(m))) return 'Idle here, but still in use in another pool';
  if (status.pair?.role === 'passive' || status.fleet.some((pool) => pool.passive)) return 'Idle here, but the other host of the pair may still use it';
  if (!running) return 'Idle';
  if (running.total > 0) return `Idle, but do not stop it yet: it has ${count(running.total, 'job')} running`;
  return running.unseen ? `Idle, but saltweir cannot see all its jobs, since ${running.unseen}` : 'Idle, and none of its jobs is running: safe to stop';
}

export function linked(engine) {
  if (engine.link !== 'up') return badge('warning', 'link down');
  if (engine.caught_up) return badge('good', engine.active ? 'linked' : 'linked, and caught up');
  return badge('warning', engine.behind_seconds === null ? 'linked, not caught up' : `linked, ${span(engine.behind_seconds)} behind`);
}

// failoverKind says, of a standby in a pool that shares keys, whether minions would auth again on it.
export function failoverKind({ active, shared_keys: keys = 'off' }) {
  if (keys === 'off' || active) return false;
  return keys === 'held' ? badge('good', 'a failover needs no auth') : badge(keys === 'joining' ? 'info' : 'warning', 'a failover needs a new auth');
}

export function readiness(standby) {
  if (standby.key_matches === false) return 'Not ready: minions would refuse its key';
  if (standby.publish_port_matches === false) return 'Not ready: it names the wrong publish port';
  if (standby.not_accepted_total > 0) return `Not ready: it has not accepted ${count(standby.not_accepted_total, 'minion')}`;
  if (standby.caught_up === false) return 'Not ready: it has not caught up';
  if (standby.warm === false) return 'Not ready: it does not mirror all that the serving master has';
  if (standby.ready) return `Ready: same key, and it accepts ${count(standby.accepted, 'minion')}${standby.oldest_check && !standby.exact ? ` (oldest check ${ago(standby.oldest_check)})` : ''}`;
  if (standby.accepted === 0) return 'Not checked yet';
  return `It accepts ${count(standby.accepted, 'minion')}; ${number(standby.unchecked)} not checked yet`;
}
