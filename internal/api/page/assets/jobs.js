// The latest jobs, and for one of them each minion's return as a waterfall.

import { get, glob, poll } from './api.js';
import { badge, bar, byId, html, prose, show, svg } from './dom.js';
import { clock, count, duration, number } from './format.js';

const shownJobs = 10;
const shownMinions = 20;

const needs = {
  identity: '`identity`, the key of this host’s minion, to read publishes',
  session_keys: '`session_keys`, the path of each master’s session keys, to read returns',
};

// startJobs tells onPick the id of a minion that was clicked.
export function startJobs(onPick) {
  const [list, search, view] = ['job-list', 'job-function', 'job-view'].map(byId);
  let opened = '';
  let shown = [];
  let asked = true;

  // Rows keep their places while someone is about to click one, or reads a job. Their figures still change.
  const held = () => opened !== '' || list.querySelector(':focus-visible') !== null || (matchMedia('(hover)').matches && list.matches(':hover'));
  const refresh = poll({
    every: 2000,
    async load() {
      const page = await get('jobs', { function: glob(search.value.trim()), failed: view.value, limit: shownJobs });
      // A job that saltweir has since forgotten is closed.
      return { page, job: opened && await get(`jobs/${opened}`, { limit: shownMinions }).catch(() => null) };
    },
    done({ page, job }) {
      const keyless = !page.keys.link && !page.keys.identity && !page.keys.session_keys;
      byId('jobs').classList.toggle('keyless', keyless);
      if (keyless) {
        return show(list, html('p', { class: 'empty' },
          prose(`Jobs are encrypted, and saltweir has no key and no link. In its config file give the pool a \`link\` to its masters, or set ${needs.identity}, and ${needs.session_keys}.`)));
      }
      if (!job) opened = '';
      const paused = !asked && shown.length > 0 && held();
      shown = paused ? shown.map((old) => page.jobs.find((fresh) => fresh.jid === old.jid) ?? old) : page.jobs;
      asked = false;
      show(list, shown.length === 0
        ? html('p', { class: 'empty' }, 'No such job is kept.')
        : html('ul', {}, shown.map((one) => (one.jid === opened ? html('li', {}, row(job, page.keys, true), detail(job)) : html('li', {}, row(one, page.keys, false))))));
      show(byId('job-note'), prose([
        paused ? 'New jobs wait while you look' : page.total > 0 && `${shown.length} of ${number(page.total)} kept`,
        ...Object.keys(needs).map((key) => !page.keys.link && !page.keys[key] && `Set ${needs[key]}.`),
      ].filter(Boolean).join(' · ')));
    },
    failed(error) {
      show(byId('job-note'), `Not up to date: ${error.message}`);
    },
  });

  for (const control of [search, view]) {
    control.addEventListener('input', () => {
      [asked, opened] = [true, ''];
      refresh();
    });
  }
  list.addEventListener('click', ({ target }) => {
    if (target.matches('button.who')) onPick(target.textContent);
    if (!target.matches('button.jid')) return;
    opened = opened === target.textContent ? '' : target.textContent;
    refresh();
  });
}

function row(job, keys, open) {
  return html('div', { class: 'job' },
    html('time', { class: 'muted' }, clock(job.time)),
    html('button', { type: 'button', class: 'id link jid', 'aria-expanded': open }, job.jid),
    html('span', { class: 'id' }, job.function),
    html('span', {}, (job.returned > 0 || keys.session_keys || keys.link) && `${number(job.returned)} returned`),
    html('span', {}, job.failed > 0 ? badge('critical', `${number(job.failed)} failed`) : job.returned > 0 && badge('good', 'ok')),
    html('span', { class: 'slowest muted' },
      job.unheard && badge('warning', 'reached no minion'),
      job.returned > 0 && ['slowest ', html('span', { class: 'id' }, job.slowest), `, ${duration(job.slowest_seconds)}`]));
}

function detail(job) {
  const longest = job.slowest_seconds || 1;
  const who = (id) => html('button', { type: 'button', class: 'id link who', title: 'Show its requests' }, id);
  const hidden = job.returned - job.returns.length + job.missing_total - job.missing.length;
  const facts = {
    Target: job.target ? `${job.target} (${job.target_type})` : job.target_type || 'its publish was not read',
    User: job.user,
    Master: job.master,
    'Not returned': job.missing_known ? number(job.missing_total) : 'not known',
    Trace: job.trace_id,
  };
  return html('div', { class: 'trace' },
    html('div', { class: 'returns' },
      job.missing.map((one) => [who(one.minion), badge('warning', 'no return'), html('span', { class: 'note muted' }, excuse(one, job))]),
      job.returns.map((one) => [
        who(one.minion),
        one.success ? badge('good', 'ok') : badge('critical', `failed, retcode ${one.retcode}`),
        svg('svg', { class: 'fall', 'aria-hidden': true }, bar(one.success ? 'first' : 'failed', 0, one.seconds / longest)),
        html('span', { class: 'took' }, duration(one.seconds))])),
    hidden > 0 && html('p', { class: 'muted' }, prose(`${count(hidden, 'minion')} not shown: see \`saltweir job ${job.jid}\`.`)),
    html('dl', {}, Object.entries(facts).map(([name, value]) => value && html('div', {}, html('dt', {}, name), html('dd', {}, value)))));
}

function excuse(minion, job) {
  if (minion.present === false) return 'not connected';
  return minion.present && new Date(minion.since) > new Date(job.time) && 'connected only since the job began';
}
