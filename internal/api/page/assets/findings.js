// The list of what is wrong, with remedies.

import { badge, byId, html, prose, show } from './dom.js';
import { ago, clock, sentence } from './format.js';

export function showFindings(findings) {
  byId('findings').hidden = findings.length === 0;
  show(byId('findings'), html('ul', { class: 'card' }, findings.map(row)));
}

function row(finding) {
  return html('li', {},
    badge(finding.severity, finding.severity),
    html('div', {},
      html('p', {}, /^(pool|master|standby|minions|slow|a) /.test(finding.message) ? sentence(finding.message) : finding.message),
      html('p', { class: 'muted' }, prose(finding.remedy))),
    html('time', { class: 'muted', title: clock(finding.since) }, ago(finding.since)));
}
