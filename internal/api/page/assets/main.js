// Starts the sections, and keeps the top of the page current.

import { follow, get, now, poll } from './api.js';
import { startCharts } from './charts.js';
import { badge, byId, html, show } from './dom.js';
import { startEvents } from './events.js';
import { showFindings } from './findings.js';
import { ago, clock } from './format.js';
import { startJobs } from './jobs.js';
import { startMinions } from './minions.js';
import { showPools } from './pools.js';
import { startRequests } from './requests.js';
import { verdict } from './verdict.js';

const known = { status: null, standbys: [], links: [], changes: [] };
let heard = null; // when saltweir last gave its status
let silence = ''; // why it does not now

function announce({ tone, headline, facts }) {
  document.title = `${headline} · saltweir`;
  byId('verdict').className = tone;
  show(byId('headline'), headline);
  show(byId('facts'), facts.map(([label, text]) => [html('dt', {}, label), html('dd', {}, text)]));
}

function draw() {
  document.body.classList.toggle('stale', silence !== '');
  if (silence) return drawSilence();
  if (!known.status) return;
  announce(verdict(known));
  showFindings(known.status.findings);
  showPools(known);
  show(byId('version'), known.status.version);
  show(byId('touch'), html('span', { class: 'muted' }, `updated ${clock(heard)}`));
  requests.offerMasters(known.status.pools.flatMap((pool) => pool.masters.map((master) => master.address)));
}

function drawSilence() {
  announce({
    tone: 'critical',
    headline: 'Lost touch with saltweir: the state of the fleet is unknown',
    facts: [
      ['Cause', `Asking ${location.host} fails: ${silence}. Either saltweir has stopped, or the way to it is broken. This page keeps trying.`],
      heard && ['Last heard', `Everything below is as it was at ${clock(heard)} (${ago(heard)}).`],
    ].filter(Boolean),
  });
  show(byId('touch'), badge('critical', heard ? `no answer since ${clock(heard)}` : 'no answer'));
}

// learn returns a function that notes one thing, and redraws.
const learn = (name) => (value) => {
  known[name] = value;
  draw();
};

const requests = startRequests();
startMinions(requests.showMinion);
startJobs(requests.showMinion);
startEvents();
startCharts(() => known.changes);
follow(() => ['master.*', 'saltweir.started'], 2000, learn('changes'));
poll({ every: 2000, load: async () => (await get('readiness')).standbys, done: learn('standbys') });
poll({ every: 1000, load: async () => (await get('link')).pools, done: learn('links') });
poll({
  every: 1000,
  always: true, // the tab's title carries the verdict
  load: () => get('status'),
  done(status) {
    [known.status, heard, silence] = [status, now(), ''];
    draw();
  },
  failed(error) {
    silence = error.message;
    draw();
  },
});
byId('timeline-span').addEventListener('change', draw);
show(byId('zone'), Intl.DateTimeFormat().resolvedOptions().timeZone);
