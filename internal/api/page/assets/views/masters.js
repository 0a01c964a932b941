// A pool's masters side by side, and what differs between them.

import { all, get } from '../api.js';
import { badge, html, joined, mono, muted, prose } from '../dom.js';
import { chip, poolChoice } from '../filters.js';
import { findings } from '../findings.js';
import { ago, count, duration, local, number, sentence, span } from '../format.js';
import { card, empty, paged, section, some } from '../parts.js';
import { failoverKind, linked, live, members, poolHeading, readiness, roles, runningJobs, slots, state, stoppable, unresolved } from '../pools.js';
import { href, link, toMinion } from '../route.js';
import { service } from '../verdict.js';

export const title = () => 'Masters';

export const controls = (status) => [poolChoice(status), chip('master', 'Master')];

export const load = (_, status) => all({ readiness: get('readiness', { limit: 5 }), link: get('link'), drift: get('drift'), running: runningJobs(status) });

const line = (...children) => html('p', {}, children);
const aside = (text) => text && html('p', { class: 'muted' }, prose(sentence(local(text))));
const lag = (seconds) => (seconds < 60 ? duration(seconds) : span(seconds));

// A row is left out if it has nothing to say of any master. One with `same` is marked if that differs among those that have it.
const rows = [
  { title: 'State', cell: (m) => [line(state(m)), aside(m.reason)] },
  { title: 'Minions', cell: (m, pool) => link(href('minions', { pool: pool.name, master: m.address }), number(m.subscribers)) },
  { title: 'Requests', cell: (m, pool, status) => [
    line(link(href('requests', { pool: pool.name, master: m.address }), slots(m))), aside(stoppable(m, status))] },
  { title: 'Kept requests', cell: (m) => (m.kept > 0 ? [line(badge('info', number(m.kept))), aside(live(m) ? 'delivered once it has room' : 'delivered if it comes back with the same AES key')] : '0') },
  { title: 'As a standby', cell: (m) => m.standby && standing(m) },
  { title: 'Master key', cell: ({ standby }) => standby && aside(standby.key_reason) },
  { title: 'Publish port', cell: (m) => m.wrong_publish_port && [line(badge('critical', 'wrong')), aside(m.wrong_publish_port)] },
  { title: 'Identity', same: (m) => m.identity?.state, cell: ({ identity }) => identity && [
    line(badge({ accepted: 'good', unknown: 'none' }[identity.state] ?? 'warning', identity.state)), aside(identity.detail), aside(identity.deep_probe)] },
  { title: 'Link', cell: ({ engine }) => engine && [line(linked(engine)), aside(engine.error), engine.problems?.map(aside)] },
  { title: 'Behind by', cell: ({ engine }) => engine && behind(engine) },
  { title: 'Shared keys', cell: (m) => (m.active && m.shared_keys === 'held' ? 'held' : failoverKind(m) && [line(failoverKind(m)), aside(m.shared_keys_reason)]) },
  { title: 'Salt', same: (m) => m.engine?.salt, cell: (m) => m.engine?.salt },
  { title: 'Mirrors', same: (m) => m.engine?.salt && String(m.engine.mirrors), cell: ({ engine }) => engine?.salt && (engine.mirrors.join(', ') || 'nothing') },
];

function standing(master) {
  const { standby } = master;
  const words = !live(master) ? 'Not ready: it does not answer' : standby.drained ? 'Not ready: it is drained' : readiness(standby);
  return [
    line(words),
    standby.not_accepted_total > 0 && line(some(standby.not_accepted.map(toMinion), standby.not_accepted_total)),
    standby.barred && aside('saltweir will not move to it by itself'),
  ];
}

function behind(engine) {
  const trouble = ({ address, connected, problem }) => (problem || !connected) && aside(`from ${address}: ${problem || 'not connected'}`);
  const serving = engine.active && engine.caught_up && !engine.behind_seconds;
  return [line(serving ? muted('it serves') : engine.behind_seconds === null ? muted('not known') : lag(engine.behind_seconds)), engine.sources?.map(trouble)];
}

export function draw(data, filters, status) {
  const pools = status.pools.filter((pool) => (!filters.pool || pool.name === filters.pool) &&
    (!filters.master || pool.masters.some((m) => m.address === filters.master)));
  if (pools.length === 0) return card(empty('saltweir has no such pool or master now. ', link(href('masters'), 'Show all masters'), '.'));
  const concerned = status.findings.filter((f) => f.view?.startsWith('#/masters') && (!f.pool || pools.some((pool) => pool.name === f.pool)));
  // Two lanes' masters are listed under only one of the lanes, which a filter may have left out.
  const homeOf = (pair) => pools.find((pool) => pool.name === pair.pool) ??
    pools.find((pool) => pool.policy === 'lane' && pool.masters.some((m) => pair.masters.includes(m.address)));
  return [html('div', {}, findings(concerned)), pools.map((pool) => {
    const mirror = data.link.pools.find((l) => l.name === pool.name);
    const of = status.pools.length > 1 ? ` in “${pool.name}”` : '';
    return html('div', { class: 'group' },
      card(poolHeading(pool), comparison(members(pool, data), pool, filters, status), unresolved(pool), html('p', { class: 'remark' }, service(pool))),
      mirror?.dispute_count > 0 && disputes(mirror, of, filters),
      drift(data.drift.pairs.filter((pair) => homeOf(pair) === pool), pool, mirror, of, filters));
  })];
}

function comparison(masters, pool, filters, status) {
  const marks = (m) => `${m.state}${m.address === filters.master ? ' picked' : ''}`;
  return html('table', { class: `sides${masters.length > 2 ? ' many' : ''}` },
    html('thead', {}, html('tr', {}, html('td', {}), masters.map((m) => html('th', { scope: 'col', class: marks(m) },
      line(mono(m.address), ' ', roles(m)), !m.address.includes(m.name) && line(muted(mono(m.name))))))),
    html('tbody', {}, rows.map(({ title: name, cell, same }) => {
      const cells = masters.map((m) => cell(m, pool, status));
      const differs = same && new Set(masters.map(same).filter(Boolean)).size > 1;
      return cells.some(Boolean) && html('tr', {},
        html('th', { scope: 'row' }, name, differs && [' ', badge('warning', 'differs')]),
        masters.map((m, i) => html('td', { class: marks(m), 'data-title': m.address }, cells[i] || muted('–'))));
    })));
}

const causes = { conflict: 'Masters hold different keys for this id', mass_deletion: 'One of many keys that were deleted at once' };

function disputes(mirror, of, filters) {
  const unlisted = mirror.dispute_count - mirror.disputes.length;
  return section(undefined, `Disputed keys${of}`, false, paged([
    { title: 'Minion', as: 'lead', cell: (d) => toMinion(d.id) },
    { title: 'Why no master follows another', as: 'wide', cell: (d) => causes[d.cause] ?? d.cause },
  ], mirror.disputes, filters, {
    name: `${mirror.name}.disputes_offset`,
    notes: [unlisted > 0 && `${number(unlisted)} more are not listed`, prose('Run `salt-run saltweir.settle ID` on the master that is right')],
  }));
}

function drift(pairs, pool, mirror, of, filters) {
  if (!mirror) {
    return pool.masters.length > 1 && section(undefined, `Drift${of}`, false,
      card(empty(prose('Files, pillar and settings are compared only through the link. Give this pool a `link` in saltweir’s config file.'))));
  }
  const differences = pairs.flatMap((pair) => pair.differences.map((difference) => ({ ...difference, masters: pair.masters })));
  const unlisted = pairs.reduce((sum, pair) => sum + pair.count, 0) - differences.length;
  const unsure = pairs.filter((pair) => !pair.compared);
  const how = ({ only_on: only, masters }) => (only
    ? ['only on ', mono(only), ', not on ', mono(masters.find((address) => address !== only))]
    : ['differs between ', joined(masters.map(mono), ' and ')]);
  return pairs.length > 0 && section(undefined, `Drift${of}`, false, paged([
    { title: 'What', as: 'lead', cell: (d) => mono(d.env ? `${d.env}:${d.path}` : d.path) },
    { title: 'Kind', as: 'side', cell: (d) => d.kind },
    { title: 'How', as: 'wide', cell: how },
    { title: 'First seen', as: 'labelled', cell: (d) => muted(ago(d.since)) },
  ], differences, filters, {
    name: `${pool.name}.drift_offset`,
    none: unsure.length > 0 ? 'Whether the masters differ is not known.' : 'The masters serve the same files, pillar and settings.',
    notes: [
      unlisted > 0 && `${count(unlisted, 'newer difference')} not listed`,
      ...unsure.map((pair) => `${pair.masters.join(' and ')} are not compared: ${pair.reason}`)],
  }));
}
