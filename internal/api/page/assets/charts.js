// Charts of rate, latency and queue. The pointer or the arrow keys pick a second to read.

import { byId, html, muted, show, svg } from './dom.js';
import { clock, duration, number, span } from './format.js';
import { section } from './parts.js';

export const chartSeconds = 300;
const shortest = 60; // seconds

// A second without requests has no latency, and leaves a gap.
const charts = [
  { title: 'Requests a second', format: number, floor: 10, series: [
    { name: 'all', kind: 'first', of: (p) => p.requests },
    { name: 'failed', kind: 'failed', of: (p) => p.failed }] },
  { title: 'Latency', format: duration, floor: 0.002, series: [
    { name: 'median', kind: 'first', of: (p) => (p.requests ? p.p50_seconds : null) },
    { name: '99th', kind: 'second', of: (p) => (p.requests ? p.p99_seconds : null) }] },
  { title: 'Queue', format: number, floor: 10, series: [
    { name: 'in flight', kind: 'first', of: (p) => p.in_flight },
    { name: 'waiting', kind: 'second', of: (p) => p.queued }] },
];

let drawn; // { points, moves, end, length }, in seconds
let picked = null; // a point's second, or null for the latest

// traffic takes the history, and the journal's changes of master.
export function traffic(history, changes) {
  if (history.points.length === 0) return false;
  const points = history.points.map((p) => ({ ...p, second: Date.parse(p.time) / 1000 }));
  const end = points.at(-1).second;
  const length = Math.max(end - points[0].second, shortest);
  const moves = changes.filter((e) => e.type === 'master.changed').map((e) => Date.parse(e.time) / 1000);
  drawn = { points, end, length, moves: moves.filter((move) => move > end - length && move <= end) };
  return draw();
}

function draw() {
  const point = drawn.points.find((p) => p.second === picked);
  const listeners = { pointermove, keydown, pointerleave: () => pick(null), blur: () => pick(null) };
  return section('traffic', 'Traffic', muted(point ? `At ${clock(point.time)}` : drawn.moves.length > 0 && 'A dashed line is a change of master'),
    html('div', { id: 'charts' }, charts.map((chart) =>
      html('figure', { class: 'card', tabindex: 0, ...listeners }, caption(chart, point ?? drawn.points.at(-1)), plot(chart, point)))));
}

function pick(second) {
  if (second === picked) return;
  picked = second;
  if (byId('traffic')) show(byId('traffic'), [...draw().childNodes]);
}

function pointermove({ currentTarget, clientX }) {
  const { right, width } = currentTarget.querySelector('svg').getBoundingClientRect();
  pick(Math.round(drawn.end - (drawn.length * (right - clientX)) / width));
}

function keydown({ key }) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step) pick(Math.min(Math.max((picked ?? drawn.end) + step, drawn.points[0].second), drawn.end));
}

function caption({ title, series, format }, point) {
  return html('figcaption', {}, html('h3', {}, title), html('span', { class: 'keys' }, series.map(({ name, kind, of }) =>
    html('span', { class: `key ${kind}` }, `${name} `, html('b', {}, of(point) === null ? '–' : format(of(point)))))));
}

// ceiling is a round number whose half is round too.
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].map((step) => step * power).find((round) => round >= value);
}

// plot draws in a square of 100, which the browser stretches to the room that there is.
function plot({ title, series, format, floor }, point) {
  const { points, moves, end, length } = drawn;
  const peak = Math.max(...series.flatMap(({ of }) => points.map(of)));
  const most = ceiling(Math.max(peak, floor));
  const x = (second) => (100 - ((end - second) / length) * 100).toFixed(2);
  const y = (value) => (100 - (value / most) * 100).toFixed(1);
  const upright = (kind, second) => svg('line', { class: kind, x1: x(second), x2: x(second), y2: 100 });
  // A step of no length is drawn as a dot, so that a lone second shows.
  const path = (of) => points.map((p, i) => {
    const joined = i > 0 && points[i - 1].second === p.second - 1 && of(points[i - 1]) !== null;
    return of(p) === null ? '' : `${joined ? 'L' : 'M'}${x(p.second)} ${y(of(p))}h0`;
  }).join('');
  const label = `${title} over the last ${span(length)}: at most ${format(peak)}`;
  return html('div', { class: 'plot' },
    html('div', { class: 'scale' }, [most, most / 2, 0].map((value) => html('span', {}, format(value)))),
    svg('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': label },
      [0, 50, 100].map((level) => svg('line', { class: 'grid', x2: 100, y1: level, y2: level })),
      moves.map((second) => upright('move', second)),
      series.map(({ kind, of }) => (kind !== 'failed' || points.some(of)) && svg('path', { class: kind, d: path(of) })).reverse(),
      point && upright('cursor', point.second)),
    html('div', { class: 'ends' }, html('span', {}, `${span(length)} ago`), html('span', {}, 'now')));
}
