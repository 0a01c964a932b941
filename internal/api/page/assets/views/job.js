// One job: who was targeted, who is missing, and its trace as a waterfall.

import { exactly, find, get } from '../api.js';
import { badge, bar, html, joined, mono, muted } from '../dom.js';
import { search } from '../filters.js';
import { duration, moment, number } from '../format.js';
import { card, empty, facts, pageSize, pager, section, table } from '../parts.js';
import { href, link, toMaster, toMinion } from '../route.js';
import { answer, result } from './jobs.js';
import { presence } from './minions.js';
import { fall, outcome, phases, toTrace } from './requests.js';

const requestsOfEach = 5;

export const tab = 'jobs';

export const title = ({ jid }) => `Job ${jid ?? ''}`;

export const controls = () => [search('Search its minions', 'Minion id')];

export async function load({ jid, q, offset, missing_offset: missingOffset }) {
  const job = jid && await find(`jobs/${encodeURIComponent(jid)}`, { q, offset, missing_offset: missingOffset, limit: pageSize });
  const minion = job?.returns?.map((one) => exactly(one.minion)) ?? [];
  return { job, traces: minion.length > 0 ? (await get('traces', { jid, minion, limit: 500 })).traces : [] };
}

export function draw({ job, traces }, filters) {
  if (!job) return card(empty('saltweir does not have this job. It keeps only the latest, and a restart forgets them. ', link(href('jobs'), 'See those'), '.'));
  const tile = (words, n, tone) => html('div', { class: `card tile ${n > 0 && tone ? tone : ''}` }, html('b', {}, n === null ? '?' : number(n)), ' ', muted(words));
  const known = (n) => (job.missing_known ? n : null);
  return [
    html('div', { class: 'tiles' },
      tile('targeted', known(job.returned + job.missing_total)),
      tile('returned ok', job.returned - job.failed, 'good'),
      tile('failed', job.failed, 'critical'),
      tile('not returned', known(job.missing_total), 'warning')),
    facts({
      Function: mono(job.function),
      Result: result(job),
      Target: job.target ? [mono(job.target), muted(` (${job.target_type})`)] : job.target_type ? `${job.target_type}, which only the link shows` : 'its publish was not read',
      User: job.user,
      Began: moment(job.time),
      Master: toMaster(job.master),
      Pool: job.pools.join(', '),
      'Trace id': mono(job.trace_id),
      'Who is missing': doubt(job),
    }),
    html('div', {}, job.missing_total > 0 && section('missing', 'Not returned', false, card(
      table([
        { title: 'Minion', as: 'lead', cell: (one) => toMinion(one.minion) },
        { title: 'Presence now', as: 'side', cell: presence },
        job.missing.some((one) => excuse(one, job)) && { title: 'Likely cause', as: 'wide muted', cell: (one) => excuse(one, job) },
      ], job.missing, { total: job.missing_found, none: 'None of them matches.' }),
      pager(filters, { shown: job.missing.length, total: job.missing_found, name: 'missing_offset' })))),
    section('returns', 'Returns', muted('Failures first, then the slowest'), card(
      waterfall(job, traces),
      pager(filters, { shown: job.returns.length, total: job.returns_found }))),
  ];
}

// Only an engine tells the target itself, and with it whom the master expects.
function doubt(job) {
  if (!job.missing_known) return 'Not known. That takes the link, or keys and a target that is a glob or a list.';
  return !job.target && job.target_type === 'glob' && 'Known only of the minions that saltweir has seen. The link adds the rest.';
}

function excuse(minion, job) {
  if (minion.present === false) return 'It is not connected.';
  return minion.present && new Date(minion.since) > new Date(job.time) && 'It connected only after the job began.';
}

// waterfall has a bar from the publish to each return, and under it that minion's requests for the job.
function waterfall(job, traces) {
  const start = (trace) => Math.max((new Date(trace.time) - new Date(job.time)) / 1000, 0);
  const scale = Math.max(job.slowest_seconds, ...traces.map((trace) => start(trace) + trace.seconds)) || 1;
  const spans = job.returns.flatMap((one) => [
    {
      key: one.minion, name: toMinion(one.minion), seconds: one.seconds, bars: bar(one.success ? 'first' : 'failed', 0, one.seconds / scale),
      result: joined([answer(one), one.repeats > 0 && muted(`sent ${one.repeats + 1} times`), one.syndic && muted('through ', mono(one.syndic))], ' '),
    },
    ...traces.filter((trace) => trace.minion === one.minion).slice(0, requestsOfEach).reverse().map((trace) => ({
      key: trace.id, child: true, name: toTrace(trace), result: outcome(trace), seconds: trace.seconds, bars: phases(trace, scale, start(trace)).map((phase) => phase.bar),
    }))]);
  return table([
    { title: 'Minion', as: 'lead', cell: (one) => one.name },
    { title: 'Result', as: 'side', cell: (one) => one.result },
    { title: html('span', { class: 'ends' }, html('span', {}, job.time_from === 'first_return' ? 'first return' : 'publish'), html('span', {}, duration(scale))), as: 'bars long', cell: (one) => fall(one.bars) },
    { title: 'Took', as: 'figure', cell: (one) => duration(one.seconds) },
  ], spans, {
    total: job.returns_found, key: (one) => one.key, mark: (one) => (one.child ? 'child' : undefined),
    none: job.returned > 0 ? 'No return matches.' : 'No return has been seen.',
  });
}
