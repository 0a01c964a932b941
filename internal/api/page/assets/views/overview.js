// The first view: what is wrong, each master's state over time, and the traffic.

import { all, follower, get } from '../api.js';
import { chartSeconds, traffic } from '../charts.js';
import { badge, html, joined } from '../dom.js';
import { findings } from '../findings.js';
import { count, local, sentence } from '../format.js';
import { section } from '../parts.js';
import { failoverKind, linked, live, members, poolHeading, readiness, roles, runningJobs, slots, state, stoppable, unresolved } from '../pools.js';
import { href, link, toMaster, turned } from '../route.js';
import { axis, fittingSpan, timeline } from '../timeline.js';

const spans = [['', 'Auto'], ['600', '10 min'], ['3600', '1 h'], ['86400', '24 h'], ['604800', '7 days']];
const changes = follower(2000);

export const title = () => 'Overview';

export const spot = ({ finding, section: id }) => (finding ? '.picked' : ['traffic', 'findings'].includes(id) && `#${id}`);

export const load = (_, status) => all({
  changes: changes({ type: ['master.*', 'saltweir.started'] }),
  readiness: get('readiness', { limit: 1 }),
  link: get('link'),
  running: runningJobs(status),
  history: get('history', { seconds: chartSeconds }),
});

export function draw(data, filters, status) {
  const seconds = Number(filters.span) > 0 ? Number(filters.span) : fittingSpan(data.changes.events);
  const choices = html('span', { class: 'spans', role: 'group', 'aria-label': 'Length of the timeline' }, spans.map(([span, words]) =>
    html('a', { href: turned({ span, finding: '', section: '' }), 'aria-current': span === (filters.span ?? '') ? 'true' : undefined }, words)));
  return [
    html('div', { id: 'findings' }, findings(status.findings, filters.finding)),
    section('pools', 'Masters', choices, status.pools.map((pool) => html('article', { class: 'card' },
      poolHeading(pool),
      members(pool, data).map((master) => html('div', { class: `member ${master.state}` },
        html('div', {},
          html('p', {}, html('strong', {}, toMaster(master.address, pool.name)), ' ', roles(master)),
          !master.address.includes(master.name) && html('p', { class: 'muted id' }, master.name),
          html('p', {}, state(master))),
        html('div', {},
          html('p', { class: 'reason' }, sentence(local(master.reason))),
          html('p', { class: 'muted' }, joined([work(master, status), master.kept > 0 && `${count(master.kept, 'request')} kept for it`])),
          master.engine && html('p', {}, linked(master.engine), ' ', live(master) && failoverKind(master))),
        timeline(pool, master, data.changes.events, seconds))),
      axis(seconds),
      unresolved(pool),
      disputes(data.link.pools.find((l) => l.name === pool.name))))),
    traffic(data.history, data.changes.events),
  ];
}

function work(master, status) {
  if (!live(master)) return '';
  if (master.standby && !master.active && !master.drained) return readiness(master.standby);
  return stoppable(master, status) || `${count(master.subscribers, 'minion')} · ${slots(master)}`;
}

const disputes = (pool) => pool?.dispute_count > 0 && html('p', { class: 'remark' },
  badge('warning', 'disputed'), ' ', link(href('masters', { pool: pool.name }), count(pool.dispute_count, 'key')), ' on which no master follows another');
