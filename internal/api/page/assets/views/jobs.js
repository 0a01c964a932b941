// The latest jobs.

import { get } from '../api.js';
import { badge, html, joined, mono, muted, prose } from '../dom.js';
import { chip, choice, poolChoice, search } from '../filters.js';
import { duration, number } from '../format.js';
import { card, pageSize, pager, some, table, when } from '../parts.js';
import { toJob, toMinion } from '../route.js';

const needs = {
  identity: '`identity`, the key of this host’s minion, to read publishes',
  session_keys: '`session_keys`, the path of each master’s session keys, to read returns',
};

export const title = () => 'Jobs';

export const controls = (status) => [
  search('Search jobs', 'Jid, function, target or user'),
  choice('failed', 'Which jobs', [['', 'All jobs'], ['true', 'With failures']]),
  poolChoice(status),
  chip('minion', 'Minion'),
];

// Salt's polls are routine, but whoever types a whole jid wants that job.
export const load = ({ q = '', failed, pool, minion, until, offset }) =>
  get('jobs', { q, failed, pool, involving: minion, polls: /^\s*\d{20}|find_job/.test(q), until, offset, limit: pageSize });

export function draw(page, filters) {
  const half = !page.keys.link && page.keys.identity !== page.keys.session_keys;
  return card(jobTable(page), pager(filters, {
    shown: page.jobs.length, total: page.total, until: page.jobs[0]?.time,
    notes: [half && prose(`Set ${page.keys.identity ? needs.session_keys : needs.identity}.`)],
  }));
}

// noJobs says why there are none, if that is for want of a key.
export const noJobs = (keys, otherwise) => (keys.link || keys.identity || keys.session_keys ? otherwise : prose(
  `Jobs are encrypted, and saltweir has no key and no link. In its config file give the pool a \`link\` to its masters, or set ${needs.identity}, and ${needs.session_keys}.`));

export const jobTable = ({ jobs, keys, total }) => table([
  { title: 'Jid', as: 'lead tight', cell: (job) => toJob(job.jid) },
  { title: 'Time', as: 'side tight', cell: (job) => when(job.time) },
  { title: 'Job', as: 'wide', cell: (job) => [mono(job.function), job.target && muted(' on ', mono(clipped(job.target))), job.user && muted(` by ${job.user}`)] },
  { title: 'Result', as: 'wide', cell: (job) => [result(job), job.missing_total > 0 && html('p', {}, some(job.missing_first.map(toMinion), job.missing_total))] },
  { title: 'Returned', as: 'labelled figure', cell: (job) => (job.missing_known ? `${number(job.returned)} of ${number(job.returned + job.missing_total)}` : number(job.returned)) },
  { title: 'Took', as: 'labelled figure', cell: (job) => job.returned > 0 && duration(job.slowest_seconds) },
], jobs, { total, key: (job) => job.jid, none: noJobs(keys, 'No such job is kept.') });

const clipped = (text) => (text.length > 40 ? `${text.slice(0, 39)}…` : text);

// result says "ok" only of a job that every targeted minion is known to have returned well.
export function result(job) {
  const faults = [
    job.unheard && badge('warning', 'reached no minion'),
    job.failed > 0 && badge('critical', `${number(job.failed)} failed`),
    job.missing_total > 0 && badge('warning', `${number(job.missing_total)} not returned`),
  ];
  if (faults.some(Boolean)) return joined(faults, ' ');
  if (job.returned === 0) return badge('none', 'no return seen');
  return job.missing_known ? badge('good', 'ok') : badge('none', 'none failed; some may be missing');
}

export const answer = ({ success, retcode }) => (success ? badge('good', 'ok') : badge('critical', `failed, retcode ${retcode}`));
