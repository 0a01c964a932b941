// Minions' requests: the time in saltweir's queue, then the time at the master.

import { get } from '../api.js';
import { badge, bar, html, mono, svg } from '../dom.js';
import { chip, choice, masterChoice, poolChoice, search } from '../filters.js';
import { count, duration } from '../format.js';
import { card, notice, pageSize, pager, table, when } from '../parts.js';
import { href, link, toMinion } from '../route.js';

const outcomes = ['ok', 'accepted', 'error', 'abandoned', 'master_lost', 'bad_load', 'pending', 'rejected', 'full'];
const spoken = (name) => name.replace('_', ' ');

export const title = () => 'Requests';

export const controls = (status) => [
  search('Search requests', 'Minion, address or jid'),
  choice('view', 'Which requests', [['', 'Recent'], ['failed', 'Failed'], ['slowest', 'Slowest of the hour']]),
  choice('outcome', 'Outcome', [['', 'Any outcome'], ...outcomes.map((name) => [name, spoken(name)])]),
  masterChoice(status),
  poolChoice(status),
  chip('minion', 'Minion'),
  chip('kind', 'Kind'),
];

export const load = ({ q, view, outcome: wanted, master, pool, minion, kind, until, offset }) => get('traces', {
  q, view, outcome: wanted, master, pool, minion, kind, until, offset, limit: pageSize, routine: view === 'failed' && !wanted && 'false',
});

export function draw(page, filters) {
  const { q, master, pool, minion } = filters;
  const keys = page.traces.length > 0 && html('span', { class: 'keys' },
    html('span', { class: 'key queue' }, 'waiting in saltweir'), html('span', { class: 'key master' }, 'at the master'));
  return [
    html('div', {}, page.routine > 0 && notice('info', routine(page, { q, master, pool, minion }))),
    card(
      requestTable(page, { none: 'No such request is kept.' }),
      // Only a list that is in the order of time has its newest row first.
      pager(filters, { shown: page.traces.length, total: page.total, until: filters.view !== 'slowest' && page.traces[0]?.seq, notes: [keys] })),
  ];
}

// routine links to the bad loads that a page of failures has left out.
export const routine = (page, filters) => page.routine > 0 && [
  link(href('requests', { ...filters, outcome: 'bad_load' }), count(page.routine, 'routine bad load')),
  ' left out. Each minion gets one after a change of master, and auths again.'];

export function requestTable({ traces, total }, { none, named = true }) {
  const longest = Math.max(...traces.map((trace) => trace.seconds), 1e-6);
  return table([
    { title: 'Request', as: 'lead', cell: toTrace },
    { title: 'Outcome', as: 'side', cell: outcome },
    named && { title: 'Minion', as: 'wide', cell: (trace) => toMinion(trace.minion) || mono(trace.address) },
    { title: 'Time', as: 'tight', cell: (trace) => when(trace.time) },
    { title: 'Master', cell: (trace) => mono(trace.master) },
    { title: 'Where it waited', as: 'bars', cell: (trace) => fall(phases(trace, longest).map((phase) => phase.bar)) },
    { title: 'Took', as: 'figure', cell: (trace) => duration(trace.seconds) },
  ], traces, { total, key: (trace) => trace.id, none });
}

// A key shows the command of an encrypted request.
export const kindOf = ({ kind, command }) => (['encrypted', 'pillar', 'clear'].includes(kind) && command) || (kind === 'encrypted' ? 'request' : kind);

export const toTrace = (trace) => link(href('trace', { id: trace.id }), kindOf(trace));

export const outcome = (trace) => badge(trace.outcome === 'bad_load' ? 'none' : trace.failed ? 'warning' : 'good', spoken(trace.outcome));

export const fall = (bars) => svg('svg', { class: 'fall', 'aria-hidden': true }, bars);

// phases are drawn on a scale of so many seconds, from start on.
export function phases(trace, scale, start = 0) {
  const [from, sent, to] = [0, trace.queue_seconds, trace.seconds].map((seconds) => (start + seconds) / scale);
  return [
    { name: 'Waiting in saltweir', seconds: trace.queue_seconds, bar: bar('queue', from, sent) },
    trace.sends > 0 && { name: 'At the master', seconds: trace.master_seconds, bar: bar('master', sent, to) },
  ].filter(Boolean);
}
