// One request, as a waterfall. The trace id of a job leads to that job.

import { get } from '../api.js';
import { bar, mono } from '../dom.js';
import { bytes, count, duration, local, moment, sentence } from '../format.js';
import { card, empty, facts, notice, section, table } from '../parts.js';
import { go, here, href, link, toJob, toMaster, toMinion } from '../route.js';
import { fall, kindOf, outcome, phases } from './requests.js';

const explanations = {
  bad_load: 'The master could not decrypt it, as is usual after a change of master. The minion auths and sends it again.',
  master_lost: 'Its master went away before it answered. The minion auths and sends it again.',
  abandoned: 'It got no reply.',
  pending: 'The master has not accepted this minion’s key yet.',
  rejected: 'The master rejects this minion’s key.',
  full: 'The master has reached max_minions.',
};

// A request that has ended never changes, so it stays on show after saltweir has dropped it.
let last;

export const tab = 'requests';

export const title = () => 'Trace';

export async function load({ id = '' }) {
  if (/^[\da-f]{32}$/.test(id)) {
    const [job] = (await get('jobs', { q: id, polls: true, limit: 1 })).jobs;
    if (job && here().filters.id === id) go(href('job', { jid: job.jid }), { replace: true });
    return {};
  }
  const trace = last?.id === id ? last : id && (await get('traces', { trace: id })).traces[0];
  last = trace;
  return { trace };
}

export function draw({ trace }) {
  if (!trace) return card(empty('This trace is not kept any more. saltweir keeps the recent, the failed and the slowest requests, until it restarts. ', link(href('requests'), 'See those'), '.'));
  const why = [trace.detail && `${sentence(local(trace.detail))}.`, explanations[trace.outcome]].filter(Boolean).join(' ');
  const spans = [{ name: 'Whole request', seconds: trace.seconds, bar: bar('whole', 0, 1), whole: true }, ...phases(trace, trace.seconds || 1)];
  return [
    why && notice(trace.outcome === 'bad_load' ? 'info' : 'warning', why),
    facts({
      Request: kindOf(trace),
      Outcome: outcome(trace),
      Minion: toMinion(trace.minion) || 'not named in the request',
      From: mono(trace.address),
      Master: toMaster(trace.master, trace.pool) || 'none',
      Pool: `${trace.pool} (${trace.transport})`,
      Received: moment(trace.time),
      Size: `${bytes(trace.request_bytes)}, reply ${bytes(trace.reply_bytes)}`,
      Job: toJob(trace.jid),
      Function: mono(trace.function),
      Sent: trace.sends !== 1 && count(trace.sends, 'time'),
    }),
    section('spans', 'Waterfall', false, card(table([
      { title: 'Span', as: 'lead', cell: (span) => span.name },
      { title: 'When', as: 'bars long', cell: (span) => fall(span.bar) },
      { title: 'Took', as: 'side figure', cell: (span) => duration(span.seconds) },
    ], spans, { mark: (span) => (span.whole ? undefined : 'child') }))),
  ];
}
