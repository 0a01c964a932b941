// Charts of rate, latency and queue. The pointer or the arrow keys pick a second to read.

import { get, poll } from './api.js';
import { byId, html, show, svg } from './dom.js';
import { clock, duration, number, span } from './format.js';

const [longest, shortest] = [300, 60]; // seconds shown
const [height, top, bottom, left] = [116, 8, 18, 48]; // pixels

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

// startCharts takes a function that gives the journal's changes of master.
export function startCharts(changes) {
  const figures = [...byId('charts').children];
  let points = [];
  let picked = null; // a point's second, or null for the latest

  const range = () => {
    const end = points.at(-1).second;
    return { end, length: Math.max(end - points[0].second, shortest) };
  };
  function draw() {
    if (points.length === 0) return;
    const point = points.find((p) => p.second === picked);
    const moves = changes().filter((e) => e.type === 'master.changed').map((e) => Date.parse(e.time) / 1000);
    const view = { ...range(), points, point, moves: moves.filter((m) => m > range().end - range().length && m <= range().end) };
    figures.forEach((figure, i) => show(figure, caption(charts[i], point ?? points.at(-1)), plot(charts[i], view, inner(figure).width)));
    show(byId('traffic-note'), point ? `At ${clock(point.time)}` : view.moves.length > 0 && 'A dashed line is a change of master');
  }
  function pick(second) {
    picked = second;
    draw();
  }

  for (const figure of figures) {
    figure.addEventListener('pointermove', (event) => {
      if (points.length === 0) return;
      const { x, width } = inner(figure);
      pick(Math.round(range().end - range().length * (1 - (event.clientX - x - left) / (width - left))));
    });
    figure.addEventListener('keydown', (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (step && points.length > 0) pick(Math.min(Math.max((picked ?? range().end) + step, points[0].second), range().end));
    });
    for (const name of ['pointerleave', 'blur']) figure.addEventListener(name, () => pick(null));
  }
  addEventListener('resize', draw);
  poll({
    every: 2000,
    load: () => get('history', { seconds: longest }),
    done(history) {
      points = history.points.map((p) => ({ ...p, second: Date.parse(p.time) / 1000 }));
      draw();
    },
  });
}

function inner(figure) {
  const { x, width } = figure.getBoundingClientRect();
  const padding = parseFloat(getComputedStyle(figure).paddingLeft) + 1;
  return { x: x + padding, width: width - 2 * padding };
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

function plot({ title, series, format, floor }, { points, point, moves, end, length }, width) {
  const peak = Math.max(...series.flatMap(({ of }) => points.map(of)));
  const most = ceiling(Math.max(peak, floor));
  const x = (second) => (width - ((end - second) / length) * (width - left)).toFixed(1);
  const y = (value) => (top + (1 - value / most) * (height - top - bottom)).toFixed(1);
  const upright = (kind, second) => svg('line', { class: kind, x1: x(second), x2: x(second), y1: top, y2: y(0) });
  // A step of no length is drawn as a dot, so that a lone second shows.
  const path = (of) => points.map((p, i) => {
    const joined = i > 0 && points[i - 1].second === p.second - 1 && of(points[i - 1]) !== null;
    return of(p) === null ? '' : `${joined ? 'L' : 'M'}${x(p.second)} ${y(of(p))}h0`;
  }).join('');

  return svg('svg', { height, role: 'img', 'aria-label': `${title} over the last ${span(length)}: at most ${format(peak)}` },
    [0, most / 2, most].map((value) => [
      svg('line', { class: 'grid', x1: left, x2: width, y1: y(value), y2: y(value) }),
      svg('text', { x: left - 6, y: y(value), dy: 4, 'text-anchor': 'end' }, format(value))]),
    svg('text', { x: left, y: height - 2 }, `${span(length)} ago`),
    svg('text', { x: width, y: height - 2, 'text-anchor': 'end' }, 'now'),
    moves.map((second) => upright('move', second)),
    series.map(({ kind, of }) => (kind !== 'failed' || points.some(of)) && svg('path', { class: kind, d: path(of) })).reverse(),
    point && upright('picked', point.second));
}
