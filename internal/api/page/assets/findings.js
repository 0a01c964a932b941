// The list of what is wrong, with remedies.

import { badge, html, mono, prose } from './dom.js';
import { ago, clock, local, sentence } from './format.js';
import { notice, some } from './parts.js';
import { href, link, toMinion } from './route.js';

const namedMinions = 10;

// findings picks out those of one code, which a link has asked for.
export function findings(all, picked) {
  return [
    picked && !all.some(({ code }) => code === picked) &&
      notice('info picked', 'The finding ', mono(picked), ' is not raised now. ', link(href('events', { type: 'finding.*', q: picked }), 'See when it was'), '.'),
    all.length > 0 && html('ul', { class: 'card findings' }, all.map((finding) => row(finding, finding.code === picked))),
  ];
}

function row({ severity, message, remedy, since, minions = [], count, view = '' }, picked) {
  const elsewhere = view.match(/^#\/([a-z]+)/)?.[1];
  return html('li', { class: picked ? 'picked' : undefined },
    badge(severity, severity),
    html('div', {},
      html('p', {}, local(/^(pool|master|standby|minions|slow|a) /.test(message) ? sentence(message) : message)),
      html('p', { class: 'muted' }, prose(local(remedy)), elsewhere && !location.hash.startsWith(`#/${elsewhere}`) && [' ', link(view, `See the ${elsewhere}`)]),
      minions.length > 0 && html('p', {}, some(minions.slice(0, namedMinions).map(toMinion), count))),
    html('time', { class: 'muted', title: clock(since) }, ago(since)));
}
