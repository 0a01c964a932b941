// Shows the view that the address names, under saltweir's verdict, and keeps both current.
//
// A view is a module that exports:
//   title(filters)                 its heading
//   load(filters, status)          a promise of its data; it is called every two seconds, at first with no status
//   draw(data, filters, status)    its content
// and may export:
//   tab                            the view under which it stands in the header
//   controls(status)               those of filters.js
//   spot(filters)                  a selector of what to scroll to

import { get, now, poll } from './api.js';
import { badge, byId, html, muted, show } from './dom.js';
import { showFilters, startFilters, stopTyping } from './filters.js';
import { clock, moment, sentence, zone } from './format.js';
import { card, empty } from './parts.js';
import { here, href, link } from './route.js';
import { facts, headline, passive } from './verdict.js';
import * as events from './views/events.js';
import * as job from './views/job.js';
import * as jobs from './views/jobs.js';
import * as masters from './views/masters.js';
import * as minion from './views/minion.js';
import * as minions from './views/minions.js';
import * as overview from './views/overview.js';
import * as requests from './views/requests.js';
import * as trace from './views/trace.js';

const views = new Map(Object.entries({ '': overview, masters, minions, minion, jobs, job, requests, trace, events }));
const noView = {
  title: () => 'No such view',
  load: async () => ({}),
  draw: () => card(empty('This address names no view. Go to the ', link('#/', 'overview'), '.')),
};

let status; // saltweir's last
let heard; // when it gave that
let silence = ''; // why it does not now
let open; // { name, view, filters, data, error, arrive }
const scrolled = new Map(); // how far, for each entry of the tab's history

function drawVerdict() {
  const lost = [
    ['Cause', `Asking ${location.host} fails: ${silence}. Either saltweir has stopped, or the way to it is broken. This page keeps trying.`],
    heard && ['Last heard', `Everything below is as it was at ${moment(heard)}.`],
  ];
  const words = silence ? 'Lost touch with saltweir: the state of the fleet is unknown' : headline(status);
  const whole = open.view === overview;
  const told = silence ? lost : whole ? facts(status, open.data?.changes.events ?? []) : [];
  document.title = [!whole && open.view.title(open.filters), words, 'saltweir'].filter(Boolean).join(' · ');
  document.body.classList.toggle('stale', silence !== '');
  byId('verdict').className = silence ? 'critical' : status.tone;
  show(byId('headline'), words);
  show(byId('facts'), told.filter(Boolean).map(([label, text]) => [html('dt', {}, label), html('dd', {}, text)]));
  show(byId('passive'), !silence && passive(status));
  show(byId('version'), status?.version);
  show(byId('touch'), silence ? badge('critical', heard ? `no answer since ${clock(heard)} ${zone()}` : 'no answer') : muted(`updated ${clock(heard)} ${zone()}`));
}

// A fault in one view must neither freeze the verdict nor pass for saltweir's silence.
function content({ view, data, filters }) {
  try {
    return view.draw(data, filters, status);
  } catch (error) {
    reportError(error);
    return card(empty(`A fault in this page keeps it from drawing this view (${error.message}). Reload it, or use the command line.`));
  }
}

function draw() {
  const { name, view, filters, data, error } = open;
  if (status || silence) drawVerdict();
  show(byId('title'), view.title(filters));
  showFilters(view.controls?.(status ?? { pools: [] }) ?? [], filters);
  show(byId('trouble'), error && data && !silence && `This view is not up to date: ${error.message}.`);
  if (data && status) {
    show(byId('view'), content(open));
    open.arrive?.();
    open.arrive = undefined;
  } else if (error?.status === 400) {
    show(byId('view'), card(empty(`This address does not work: ${error.message}. `, link(href(view.tab ?? name), 'Start without filters'), '.')));
  } else if (error || silence) {
    show(byId('view'), card(empty(`This view cannot be shown until saltweir answers. ${sentence(error?.message ?? silence)}.`)));
  }
  byId('view').ariaBusy = !data && !error;
}

// route leaves a view's rows in place until those of its new filters have come, so that typing does not flicker.
function route() {
  const { name, filters } = here();
  const view = views.get(name) ?? noView;
  const moved = view !== open?.view || view.title(filters) !== open.view.title(open.filters);
  const entry = history.state?.entry ?? Math.random();
  const back = entry !== open?.entry && scrolled.get(entry);
  const first = !open;
  if (location.hash && !location.hash.startsWith('#/')) history.replaceState({ entry }, '', href(name, filters));
  else if (!history.state) history.replaceState({ entry }, '');
  open = { name, view, filters, entry };
  open.arrive = () => {
    if (back) scrollTo(0, back);
    else if (view.spot?.(filters)) document.querySelector(view.spot(filters))?.scrollIntoView();
  };
  stopTyping();
  if (moved) {
    document.body.dataset.view = view === overview ? 'overview' : name;
    for (const tab of document.querySelectorAll('nav a')) tab.ariaCurrent = tab.hash === href(view.tab ?? name) ? 'page' : null;
    byId('view').replaceChildren();
    byId('filters').replaceChildren();
    scrollTo(0, 0);
  }
  draw();
  if (moved && !first) byId('title').focus({ preventScroll: true });
}

history.scrollRestoration = 'manual';
route();
const refresh = poll({
  every: 2000,
  load: () => open.view.load(open.filters, status),
  done(data) {
    Object.assign(open, { data, error: undefined });
    draw();
  },
  failed(error) {
    open.error = error;
    draw();
  },
});
poll({
  every: 1000,
  always: true, // the tab's title carries the verdict
  load: () => get('status'),
  done(answer) {
    [status, heard, silence] = [answer, now(), ''];
    draw();
  },
  failed(error) {
    silence = error.message;
    draw();
  },
});
addEventListener('hashchange', () => {
  route();
  refresh();
});
addEventListener('scroll', () => open.data && scrolled.set(open.entry, scrollY), { passive: true });
startFilters();
show(byId('zone'), `this browser’s zone, ${Intl.DateTimeFormat().resolvedOptions().timeZone}`);
