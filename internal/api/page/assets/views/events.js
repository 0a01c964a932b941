// The journal, newest first.

import { follower } from '../api.js';
import { badge, joined } from '../dom.js';
import { chip, choice, masterChoice, search } from '../filters.js';
import { local } from '../format.js';
import { card, foot, pageSize, table, turn, when } from '../parts.js';
import { stateTones } from '../pools.js';
import { href, link } from '../route.js';

const latest = follower(pageSize);

export const title = () => 'Events';

export const controls = (status) => [
  search('Search events', 'Minion, address, jid or text'),
  choice('type', 'Kinds of event', [
    ['', 'Every kind'],
    ['master.*,finding.*,operator.*,dns.*,saltweir.*', 'Masters and findings'],
    ['minion.*', 'Minions coming and going'],
    ['auth.*', 'Refused auths'],
    ['audit.*', 'Who ran what, and keys']]),
  masterChoice(status),
  chip('minion', 'Minion'),
  chip('pool', 'Pool'),
];

export const load = ({ q, type = '', minion, master, pool, before }) => latest({ q, type: type.split(','), minion, master, pool, before });

export const draw = ({ events, more }, { before }) => card(
  eventTable(events),
  (more || before) && foot([], turn('Newest', { before: '' }, Boolean(before)), turn('Older', { before: events[0]?.seq }, more)));

export const eventTable = (events, { named = true } = {}) => table([
  { title: 'Event', as: 'lead tight', cell: (event) => badge(tone(event), event.type) },
  { title: 'Time', as: 'side tight', cell: (event) => when(event.time) },
  { title: 'What happened', as: 'wide', cell: (event) => joined([
    local(event.message),
    named && event.id && link(href('minion', { id: event.id }), 'minion'),
    event.type === 'audit.job' && link(href('job', { jid: event.jid }), 'job')]) },
], events.toReversed(), { key: (event) => event.seq, none: 'No such event is on record.' });

function tone(event) {
  switch (event.type) {
    case 'master.health': return stateTones[event.state];
    case 'master.changed': return event.planned ? 'info' : 'warning';
    case 'finding.raised': return event.severity;
    case 'finding.cleared': return 'none'; // a worse one may have replaced it
    case 'minion.new': return 'good';
    case 'minion.lost': case 'dns.failed': case 'audit.gap': return 'warning';
    default: return event.type.startsWith('auth.') ? 'warning' : 'info';
  }
}
