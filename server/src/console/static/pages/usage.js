// Instance-hours and their estimated cost. The API sums one period, so the chart asks once a bar.

import { money } from '../api/catalog.js';
import { list, send } from '../api/client.js';
import { noteNamespace } from '../api/session.js';
import { reportingFailure } from '../forms/form.js';
import { namespaceOf, namespacePicker } from '../panels/namespace.js';
import { barChart, sum } from '../ui/chart.js';
import { h, region, show } from '../ui/dom.js';
import { number } from '../ui/format.js';
import { button, card, pageHeader, segments } from '../ui/parts.js';
import { empty, loaded } from '../ui/placeholders.js';
import { pagedTable } from '../ui/table.js';

/** @typedef {{label: string, bars: number, isHourly?: boolean}} Period */

/** @type {Period[]} */
const PERIODS = [
  { label: '24 hours', bars: 24, isHourly: true },
  { label: '7 days', bars: 7 },
  { label: '30 days', bars: 30 },
];
const MAX_SERIES = 5;

/**
 * Local hours or days, the last of them unfinished.
 * @param {Period} period
 */
function spansOf({ bars, isHourly }) {
  const now = new Date();
  /** @param {number} back */
  const start = (back) =>
    isHourly
      ? new Date(new Date(now).setMinutes(0, 0, 0) - back * 3600 * 1000)
      : new Date(now.getFullYear(), now.getMonth(), now.getDate() - back);
  return Array.from({ length: bars }, (_, index) => {
    const back = bars - 1 - index;
    const from = start(back);
    const label = from.toLocaleString(
      'en',
      isHourly ? { hour: 'numeric' } : { month: 'short', day: 'numeric' },
    );
    return { label, from: from.toISOString(), to: (back ? start(back - 1) : now).toISOString() };
  });
}

/** @param {UsageRow[]} rows */
const hoursOf = (rows) => sum(rows.map((row) => row.instanceHours));

/** @param {UsageRow} row */
const seriesOf = (row) => `${row.class} · ${row.plan}`;

/** @param {UsageRow[]} rows */
function costOf(rows) {
  /** @type {Map<string, number>} */
  const totals = new Map();
  for (const [currency, amount] of rows.flatMap((row) => Object.entries(row.estimatedCost ?? {}))) {
    totals.set(currency, (totals.get(currency) ?? 0) + amount);
  }
  return (
    [...totals].map(([currency, amount]) => money(Math.round(amount * 100) / 100, currency)).join(' + ') ||
    '–'
  );
}

/** @type {import('../ui/table.js').Column<UsageRow>[]} */
const COLUMNS = [
  {
    heading: 'Namespace',
    cell: (row) => [h('strong', {}, row.namespace), h('span', 'narrow-only muted small', seriesOf(row))],
  },
  { heading: 'Service', look: 'minor', cell: (row) => row.class },
  { heading: 'Plan', look: 'minor', cell: (row) => row.plan },
  { heading: 'Hours', look: 'end', cell: (row) => number(row.instanceHours) },
  {
    heading: 'Estimated cost',
    look: 'end',
    cell: (row) => [
      costOf([row]),
      (row.notEstimated ?? []).map((unit) => h('p', 'muted small', `Not estimated: ${unit}`)),
    ],
  },
];

/**
 * @param {UsageRow[]} total
 * @param {{label: string, rows: UsageRow[]}[]} spans
 */
function chart(total, spans) {
  const hoursIn = (/** @type {UsageRow[]} */ rows, /** @type {string} */ name) =>
    hoursOf(rows.filter((row) => seriesOf(row) === name));
  const ranked = [...new Set(total.map(seriesOf))].sort((a, b) => hoursIn(total, b) - hoursIn(total, a));
  const named = ranked.slice(0, MAX_SERIES);
  const hasOthers = ranked.length > named.length;
  const bars = spans.map(({ label, rows }) => {
    const values = named.map((name) => hoursIn(rows, name));
    return { label, values: hasOthers ? [...values, Math.max(0, hoursOf(rows) - sum(values))] : values };
  });
  return barChart('instance-hours', hasOthers ? [...named, 'Others'] : named, bars);
}

/**
 * @param {Period} period
 * @param {string} namespace
 * @returns {ApiRequest}
 */
function wholeRequest(period, namespace) {
  return { path: 'usage', query: { from: spansOf(period)[0].from, to: new Date().toISOString(), namespace } };
}

/**
 * @param {Period} period
 * @param {string} namespace
 * @param {AbortSignal} signal
 */
async function report(period, namespace, signal) {
  /** @type {UsageRow[]} */
  const total = await list(wholeRequest(period, namespace), signal);
  if (!total.length)
    return empty(
      'chart',
      'No usage in this period',
      'Hours are counted from the moment an instance is provisioned.',
    );
  for (const row of total) noteNamespace(row.namespace);
  const spans = await Promise.all(
    spansOf(period).map(async ({ label, from, to }) => ({
      label,
      rows: await list({ path: 'usage', query: { from, to, namespace } }, signal),
    })),
  );
  const figure = (/** @type {string} */ label, /** @type {string} */ value) =>
    h('div', 'card figure', h('dt', 'muted', label), h('dd', {}, value));
  const rows = pagedTable(COLUMNS, (row) => JSON.stringify([row.namespace, row.broker, row.class, row.plan]));
  rows.showRows(total.sort((a, b) => b.instanceHours - a.instanceHours));
  return [
    h(
      'dl',
      'figures',
      figure('Instance-hours', number(hoursOf(total))),
      figure('Estimated cost', costOf(total)),
      figure('Namespaces', number(new Set(total.map((row) => row.namespace)).size)),
    ),
    card(`Instance-hours by ${period.isHourly ? 'hour' : 'day'}`, chart(total, spans)),
    rows.element,
  ];
}

/** @param {ApiRequest} request */
async function download({ path, query }) {
  const response = await send({ path, query: { ...query, format: 'csv' } });
  const href = URL.createObjectURL(await response.blob());
  h('a', { href, download: 'usage.csv' }).click();
  URL.revokeObjectURL(href);
}

/** @param {PageContext} context */
export function usagePage(context) {
  const namespace = namespaceOf(context);
  const [controls, place] = [h('div', 'toolbar'), region()];
  let period = PERIODS[1];

  const drawControls = () =>
    show(
      controls,
      namespacePicker(),
      segments(
        'Period',
        PERIODS.map((it) => [it, it.label]),
        period,
        choose,
      ),
    );

  /** @param {Period} chosen */
  function choose(chosen) {
    period = chosen;
    drawControls();
    place.replaceChildren(
      loaded(context.signal, () => report(chosen, namespace, context.signal).finally(drawControls)),
    );
  }

  choose(period);
  const csv = button(
    'Download CSV',
    reportingFailure(() => download(wholeRequest(period, namespace))),
    { symbol: 'download' },
  );
  return [
    pageHeader('Usage', {
      lead: 'How long instances have run, priced by their plans’ listed costs.',
      actions: csv,
    }),
    controls,
    place,
  ];
}
