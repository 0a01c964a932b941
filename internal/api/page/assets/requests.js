// Requests as waterfalls: the time in saltweir's queue, then the time at the master.

import { get, glob, poll } from './api.js';
import { badge, bar, byId, html, show, svg } from './dom.js';
import { bytes, clock, count, duration, number } from './format.js';

const shown = 15;

const kinds = { auth: 'sign-in', encrypted: 'request' };

const explanations = {
  bad_load: 'The master could not decrypt it, as is usual after a change of master. The minion signs in and sends it again.',
  master_lost: 'Its master went away before it answered. The minion signs in and sends it again.',
  abandoned: 'It got no reply.',
  pending: 'The master has not accepted this minion’s key yet.',
  rejected: 'The master rejects this minion’s key.',
  full: 'The master has reached max_minions.',
};

export function startRequests() {
  const [list, minion, master, view] = ['trace-list', 'trace-minion', 'trace-master', 'trace-view'].map(byId);
  let picked = ''; // an id from the roster, which is not a fragment of other ids
  let asked = true;

  // Rows stand still while someone reads one or is about to open one.
  const held = () => list.querySelector('[open], :focus-visible') !== null || (matchMedia('(hover)').matches && list.matches(':hover'));
  const refresh = poll({
    every: 2000,
    load() {
      const text = minion.value.trim();
      return get('traces', { view: view.value, minion: text === picked ? text : glob(text), master: master.value, limit: shown });
    },
    done(page) {
      if (!asked && held()) return show(byId('trace-note'), 'Paused while you look');
      asked = false;
      const longest = Math.max(...page.traces.map((trace) => trace.seconds), 1e-6);
      show(list, page.traces.length > 0 ? page.traces.map((trace) => row(trace, longest)) : html('p', { class: 'empty' }, 'No such request is kept.'));
      show(byId('trace-note'), page.total > 0 && `${page.traces.length} of ${number(page.total)} kept`);
    },
    failed(error) {
      show(byId('trace-note'), `Not up to date: ${error.message}`);
    },
  });
  function ask() {
    asked = true;
    refresh();
  }
  for (const control of [minion, master, view]) control.addEventListener('input', ask);

  return {
    showMinion(id) {
      minion.value = picked = id;
      ask();
      minion.focus();
      byId('requests').scrollIntoView();
    },
    // The chosen master stays on offer after it has left the config.
    offerMasters(addresses) {
      const chosen = master.value;
      show(master, [...new Set(['', ...addresses, chosen])].map((value) => html('option', { value }, value || 'Any master')));
      if (master.value !== chosen) master.value = chosen;
    },
  };
}

// A key shows the command of an encrypted request.
const kindOf = ({ kind, command }) => (['encrypted', 'pillar'].includes(kind) && command) || (kinds[kind] ?? kind);

function row(trace, longest) {
  return html('details', {},
    html('summary', {},
      html('time', { class: 'muted' }, clock(trace.time)),
      html('span', { class: 'id who' }, trace.minion || trace.address),
      html('span', { class: 'kind' }, kindOf(trace)),
      badge(trace.failed ? 'warning' : 'good', trace.outcome.replace('_', ' ')),
      svg('svg', { class: 'fall', 'aria-hidden': true }, phases(trace, longest).map((phase) => phase.bar)),
      html('span', { class: 'took' }, duration(trace.seconds))),
    html('div', { class: 'trace' }, waterfall(trace), particulars(trace)));
}

function phases(trace, scale) {
  const sent = trace.queue_seconds / scale;
  return [
    { name: 'Waiting in saltweir', seconds: trace.queue_seconds, bar: bar('queue', 0, sent) },
    trace.sends > 0 && { name: 'At the master', seconds: trace.master_seconds, bar: bar('master', sent, trace.seconds / scale) },
  ].filter(Boolean);
}

function waterfall(trace) {
  const whole = { name: 'Whole request', seconds: trace.seconds, bar: bar('whole', 0, 1) };
  return html('div', { class: 'spans' }, [whole, ...phases(trace, trace.seconds || 1)].map((phase) => [
    html('span', {}, phase.name),
    svg('svg', { class: 'fall', 'aria-hidden': true }, phase.bar),
    html('span', { class: 'took' }, duration(phase.seconds))]));
}

function particulars(trace) {
  const all = {
    Minion: trace.minion || 'not named in the request',
    From: trace.address,
    Master: trace.master || 'none',
    Pool: `${trace.pool} (${trace.transport})`,
    Command: trace.command,
    Function: trace.function,
    Job: trace.jid,
    Size: `${bytes(trace.request_bytes)}, reply ${bytes(trace.reply_bytes)}`,
    Sent: trace.sends !== 1 && count(trace.sends, 'time'),
    Why: trace.detail,
  };
  return [
    html('dl', {}, Object.entries(all).map(([name, value]) => value && html('div', {}, html('dt', {}, name), html('dd', {}, value)))),
    explanations[trace.outcome] && html('p', { class: 'muted' }, explanations[trace.outcome]),
  ];
}
