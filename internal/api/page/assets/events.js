// The journal's newest events.

import { follow } from './api.js';
import { badge, byId, html, show } from './dom.js';
import { clock } from './format.js';
import { stateTones } from './pools.js';

const kept = 200;

export function startEvents() {
  const types = byId('event-types');
  const restart = follow(() => types.value.split(' '), kept, (events) =>
    show(byId('event-list'), events.length > 0 ? events.toReversed().map(row) : html('li', { class: 'empty' }, 'No such event is on record.')));
  types.addEventListener('change', restart);
}

function row(event) {
  return html('li', {},
    html('time', { class: 'muted', datetime: event.time }, clock(event.time)),
    badge(tone(event), event.type),
    html('span', {}, event.message));
}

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
