// Each pool, with its masters' states, reasons and timelines.

import { badge, byId, html, show } from './dom.js';
import { age, ago, count, number, sentence, span } from './format.js';
import { axis, fittingSpan, timeline } from './timeline.js';

export const stateTones = { up: 'good', degraded: 'warning', down: 'critical', unknown: 'none' };

export function showPools({ status, standbys, links, changes }) {
  const seconds = Number(byId('timeline-span').value) || fittingSpan(changes);
  show(byId('pools'), status.pools.map((pool) =>
    html('article', { class: 'card' },
      heading(pool),
      pool.masters.map((master) => html('div', { class: `member ${master.state}`, 'data-master': master.address },
        identity(master),
        html('div', {},
          html('p', { class: 'reason' }, sentence(master.reason)),
          html('p', { class: 'muted' }, load(master, standbys.find((s) => s.pool === pool.name && s.address === master.address), status.pools)),
          link(links.find((l) => l.name === pool.name)?.masters.find((m) => m.address === master.address))),
        timeline(pool, master, changes, seconds))),
      pool.names.filter((name) => name.error).map((name) =>
        html('p', { class: 'unresolved' }, badge('warning', 'DNS'), ` ${name.name} does not resolve: ${name.error}`)),
      axis(seconds))));
}

function heading(pool) {
  const host = pool.listen.includes(':') ? `[${pool.listen}]` : pool.listen;
  return html('div', { class: 'pool' },
    html('h3', {}, `Pool “${pool.name}”`),
    !pool.ready && badge('critical', 'not serving'),
    pool.moving && badge('info', 'about to move'),
    html('span', { class: 'muted' }, `${pool.policy} · ${pool.transport} · ${host}:${pool.ret_port}, publishes on ${pool.publish_port}`));
}

function identity(master) {
  return html('div', {},
    html('p', {}, html('strong', { class: 'id' }, master.address), ' ', roles(master)),
    !master.address.includes(master.name) && html('p', { class: 'muted id' }, master.name),
    html('p', {},
      badge(stateTones[master.state], master.state),
      master.state !== 'unknown' && html('span', { class: 'muted' }, ` for ${age(master.since)}`)));
}

function roles(master) {
  const standing = !master.active && !master.drained && !master.draining && (master.state === 'up' || master.state === 'degraded');
  const all = { active: master.active, standby: standing, drained: master.drained, leaving: master.draining, switched: master.switched };
  return Object.keys(all).filter((role) => all[role]).map((role) => html('span', { class: `role ${role}` }, role));
}

function load(master, standby, pools) {
  return [work(master, standby, pools), master.kept > 0 && `${count(master.kept, 'request')} kept for it`].filter(Boolean).join(' · ');
}

function work(master, standby, pools) {
  if (master.state === 'down' || master.state === 'unknown') return '';
  if (master.drained && master.idle) {
    const everywhere = pools.flatMap((pool) => pool.masters).every((m) => m.address !== master.address || (m.drained && m.idle));
    return everywhere ? 'Idle: safe to stop' : 'Idle here, but still in use in another pool';
  }
  if (standby && !master.active && !master.drained) return readiness(standby);
  return `${count(master.subscribers, 'minion')} · ${number(master.in_flight)} of ${number(master.limit)} slots in use · ${number(master.queued)} queued`;
}

function link(master) {
  if (!master) return false;
  if (master.link !== 'up') return html('p', {}, badge('warning', 'link down'));
  if (master.caught_up) return html('p', { class: 'muted' }, master.active ? 'Linked' : 'Linked, and caught up');
  return html('p', {}, badge('warning', master.behind_seconds === null ? 'linked, not caught up' : `linked, ${span(master.behind_seconds)} behind`));
}

function readiness(standby) {
  if (standby.key_matches === false) return 'Not ready: minions would refuse its key';
  if (standby.publish_port_matches === false) return 'Not ready: it names the wrong publish port';
  if (standby.not_accepted.length > 0) return `Not ready: it has not accepted ${count(standby.not_accepted.length, 'minion')}`;
  if (standby.caught_up === false) return 'Not ready: it has not caught up';
  if (standby.warm === false) return 'Not ready: it does not mirror all that the serving master has';
  if (standby.ready) return `Ready: same key, and it accepts ${count(standby.accepted, 'minion')}${standby.oldest_check && !standby.exact ? ` (oldest check ${ago(standby.oldest_check)})` : ''}`;
  if (standby.accepted === 0) return 'Not checked yet';
  return `It accepts ${count(standby.accepted, 'minion')}; ${number(standby.unchecked)} not checked yet`;
}
