// A master's states over time, drawn from the journal.

import { now } from './api.js';
import { bar, html, svg } from './dom.js';
import { clock, local, span } from './format.js';

// fittingSpan is the shortest span that shows the latest trouble, up to a day.
export function fittingSpan(changes) {
  const trouble = changes.findLast((e) => e.type === 'master.changed' || e.state === 'down' || e.state === 'degraded');
  const since = trouble ?? changes.findLast((e) => e.type === 'saltweir.started');
  const seconds = since ? (now() - new Date(since.time)) / 1000 : 0;
  return [120, 600, 3600, 6 * 3600].find((length) => seconds < 0.9 * length) ?? 86400;
}

export function timeline(pool, master, changes, seconds) {
  const end = now();
  const at = (time) => Math.min(Math.max(1 - (end - time) / 1000 / seconds, 0), 1);
  const shown = stretches(pool, master, changes, end).filter((s) => at(s.to) > 0);
  const troubled = shown.filter((s) => s.state !== 'up');
  const arrivals = changes.filter((e) => e.type === 'master.changed' && e.pool === pool.name && e.to === master.address);
  const describe = (s) => `${s.state} from ${clock(s.from)}: ${local(s.reason ?? '')}${s.unsure ? ' (saltweir then stopped)' : ''}`;
  return svg('svg', { class: 'timeline', role: 'img', 'aria-label': `Timeline: ${troubled.slice(-3).map(describe).join('; ') || 'no trouble'}` },
    // Trouble is drawn last, so that a short outage is not painted over.
    [...shown.filter((s) => s.state === 'up'), ...troubled].map((s) =>
      bar(s.unsure ? `${s.state} unsure` : s.state, at(s.from), at(s.to), describe(s))),
    arrivals.filter((e) => at(Date.parse(e.time)) > 0).map((e) =>
      svg('circle', { cx: `${at(Date.parse(e.time)) * 100}%`, cy: '50%', r: 5 }, svg('title', {}, `${clock(e.time)}: ${e.message}`))));
}

function stretches(pool, master, changes, end) {
  const found = [];
  let open;
  for (const event of changes) {
    const restart = event.type === 'saltweir.started';
    if (!restart && !(event.type === 'master.health' && event.pool === pool.name && event.master === master.address)) continue;
    const time = Date.parse(event.time);
    // The journal does not say when saltweir stopped, so the stretch before a start may have ended sooner.
    if (open) found.push({ ...open, to: time, unsure: restart });
    open = restart ? undefined : { from: time, state: event.state, reason: event.reason };
  }
  // The status is newer than the journal, and outlasts its retention.
  if (master.state === 'unknown') return found;
  const since = Date.parse(master.since);
  if (open && open.from < since) found.push({ ...open, to: since });
  return [...found, { from: since, to: end, state: master.state, reason: master.reason }];
}

export function axis(seconds) {
  return html('div', { class: 'axis muted' },
    html('span', { class: 'keys' },
      ['up', 'degraded', 'down'].map((state) => html('span', { class: `key ${state}` }, state)),
      html('span', { class: 'key arrival' }, 'took over')),
    html('span', { class: 'ends' }, html('span', {}, `${span(seconds)} ago`), html('span', {}, 'now')));
}
