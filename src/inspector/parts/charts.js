// Small charts in SVG.

import { h, svg } from '../dom.js';
import { dateTime, dateTimeWithSeconds, number, percent, period, plural } from '../format.js';

/** @import { Sparkline } from '../types.js' */

/** The most spans that the daemon counts a memory's inputs in. */
const SPANS = 24;

/** @param {Sparkline} sparkline */
export function sparkline({ start, seconds, counts }) {
  const most = Math.max(1, ...counts);
  const bars = counts.map((count, span) => {
    const height = count ? 15 + (85 * count) / most : 4;
    const from = dateTime(Date.parse(start) + span * seconds * 1000);
    return svg('rect', { class: count ? null : 'none', x: SPANS - counts.length + span + 0.1, y: 100 - height, width: 0.8, height },
      svg('title', {}, `${number(count)} in ${period(seconds)} from ${from}`));
  });
  const label = `Up to ${plural(most, 'input')} in each ${period(seconds)} since ${dateTime(start)}`;
  return svg('svg', { class: 'sparkline', viewBox: `0 0 ${SPANS} 100`, preserveAspectRatio: 'none', role: 'img', 'aria-label': label }, bars);
}

/** A sparkline at full width, with its axis. @param {Sparkline} spans @param {string} last */
export function histogram(spans, last) {
  const chart = sparkline(spans);
  chart.setAttribute('viewBox', `${SPANS - spans.counts.length} 0 ${spans.counts.length} 100`);
  const scale = `up to ${number(Math.max(...spans.counts))} in ${period(spans.seconds)}`;
  const label = spans.seconds < 60 ? dateTimeWithSeconds : dateTime;
  return h('figure', 'chart', chart, axis(label(spans.start), scale, label(last)));
}

/** @param {number} share From 0 to 1. @param {string} label */
export function meter(share, label) {
  return svg('svg', { class: 'meter', role: 'img', 'aria-label': `${label}: ${percent(share)}` },
    svg('rect', { width: `${100 * Math.min(1, Math.max(0, share))}%`, height: '100%' }));
}

/** A bar from the middle, to the right for a gain. @param {number} share From -1 to 1. */
export function balance(share) {
  const width = 50 * Math.abs(share);
  return svg('svg', { class: 'meter', 'aria-hidden': 'true' },
    svg('rect', { class: share < 0 ? 'loss' : 'gain', x: `${share < 0 ? 50 - width : 50}%`, width: `${width}%`, height: '100%' }));
}

/** Values from 0 to 1 over time. @param {{ time: string, value: number, label: string }[]} points */
export function timeline(points) {
  const times = points.map(({ time }) => Date.parse(time));
  const [start, end] = [Math.min(...times), Math.max(...times)];
  const spots = points.map(({ value }, at) => ({
    x: `${end > start ? (100 * (times[at] - start)) / (end - start) : 100}%`,
    y: `${100 * (1 - value)}%`,
  }));
  const chart = svg('svg', { class: 'timeline', role: 'img', 'aria-label': points.map(({ value }) => percent(value)).join(', then ') },
    [0, 0.5, 1].map((level) => [
      svg('line', { class: 'grid', x1: 0, x2: '100%', y1: `${100 * (1 - level)}%`, y2: `${100 * (1 - level)}%` }),
      svg('text', { x: -8, y: `${100 * (1 - level)}%` }, percent(level)),
    ]),
    spots.slice(1).map(({ x, y }, at) => svg('line', { x1: spots[at].x, y1: spots[at].y, x2: x, y2: y })),
    spots.map(({ x, y }, at) => svg('circle', { cx: x, cy: y, r: 4 }, svg('title', {}, `${percent(points[at].value)}: ${points[at].label}`))),
  );
  return h('figure', 'chart scaled', chart, axis(dateTime(start), dateTime(end)));
}

/** @param {string[]} labels */
function axis(...labels) {
  return h('figcaption', '', labels.map((label) => h('span', '', label)));
}
