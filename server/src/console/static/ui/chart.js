// A stacked bar chart. It is laid out in percentages, so it fits any width without scaling its text.

import { h, svg } from './dom.js';
import { number } from './format.js';

const GRID_LINES = 4;
const MAX_LABELS = 7;

/** @typedef {{label: string, values: number[]}} Bar */

/**
 * The smallest round step whose last grid line clears `highest`.
 * @param {number} highest
 */
function gridStep(highest) {
  const least = Math.max(highest / GRID_LINES, 0.01);
  const magnitude = 10 ** Math.floor(Math.log10(least));
  return magnitude * ([1, 2, 3, 4, 5, 6, 8].find((factor) => factor * magnitude >= least) ?? 10);
}

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * @param {string} unit
 * @param {string[]} series
 * @param {Bar[]} bars Each has a value for each series.
 */
export function barChart(unit, series, bars) {
  const step = gridStep(Math.max(...bars.map((bar) => sum(bar.values))));
  const share = (/** @type {number} */ value) => (100 * value) / (step * GRID_LINES);
  const ticks = Array.from({ length: GRID_LINES + 1 }, (_, line) => (GRID_LINES - line) * step);
  const labelEvery = Math.ceil(bars.length / MAX_LABELS);

  /**
   * @param {Bar} bar
   * @param {number} position
   */
  function column({ label, values }, position) {
    const parts = values.map((value, index) =>
      svg(
        'rect',
        {
          class: `hue-${index}`,
          width: '100%',
          y: `${100 - share(sum(values.slice(0, index + 1)))}%`,
          height: `${share(value)}%`,
        },
        svg('title', {}, `${label}, ${series[index]}: ${number(value)} ${unit}`),
      ),
    );
    const summary = `${label}: ${number(sum(values))} ${unit}`;
    const isLabelled = (bars.length - 1 - position) % labelEvery === 0;
    return h(
      'div',
      'chart-column',
      svg('svg', { role: 'img', 'aria-label': summary }, parts),
      isLabelled && h('span', {}, label),
    );
  }

  return h(
    'figure',
    'chart',
    h(
      'div',
      { class: 'chart-axis', 'aria-hidden': 'true' },
      ticks.map((tick) => h('span', {}, number(tick))),
    ),
    h('div', 'chart-plot', bars.map(column)),
    h(
      'figcaption',
      {},
      series.map((name, index) => h('span', {}, h('i', `dot hue-${index}`), name)),
    ),
  );
}
