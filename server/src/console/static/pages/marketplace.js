// Every service on offer, as searchable cards.

import { cheapestFirst, classKey, displayName, isOffered, priceOf, providerOf } from '../api/catalog.js';
import { address } from '../api/kinds.js';
import { follow } from '../api/live.js';
import { isAdmin } from '../api/session.js';
import { h, region, show } from '../ui/dom.js';
import { count } from '../ui/format.js';
import { button, matchesSearch, monogram, pageHeader, searchBox, tag } from '../ui/parts.js';
import { empty, failure, loading } from '../ui/placeholders.js';

const CARDS_AT_ONCE = 60;
const MAX_TAGS = 4;

/** @param {Plan[]} plans */
function startingPrice(plans) {
  const [cheapest] = cheapestFirst(plans);
  if (!cheapest) return '';
  const price = priceOf(cheapest);
  if (plans.length === 1 || price === 'Paid') return price;
  if (price === 'Free') return plans.every((plan) => plan.spec.free) ? price : 'Starts free';
  return `From ${price}`;
}

/**
 * @param {ServiceClass} service
 * @param {Plan[]} plans
 */
const serviceCard = (service, plans) =>
  h(
    'li',
    { class: 'card service', key: service.metadata.uid },
    h(
      'div',
      'service-name',
      monogram(displayName(service)),
      h(
        'div',
        {},
        h(
          'h2',
          {},
          h(
            'a',
            { class: 'row-link', href: address('marketplace', service.metadata.name) },
            displayName(service),
          ),
        ),
        h('p', 'muted small', `${service.spec.externalName} · ${providerOf(service)}`),
      ),
    ),
    h('p', 'service-description', service.spec.description),
    h('div', 'tags', service.spec.tags?.slice(0, MAX_TAGS).map(tag)),
    h('footer', {}, h('span', 'muted', count(plans.length, 'plan')), h('strong', {}, startingPrice(plans))),
  );

/** @param {Plan[]} plans */
function byClass(plans) {
  /** @type {Map<string, Plan[]>} */
  const groups = new Map();
  for (const plan of plans.filter(isOffered)) {
    const key = classKey(plan.spec.broker, plan.spec.classID);
    groups.set(key, [...(groups.get(key) ?? []), plan]);
  }
  return groups;
}

function nothingOffered() {
  const text = isAdmin()
    ? ['Register a broker with ', h('code', {}, 'sutler apply'), ', and its catalog appears here.']
    : 'No broker offers anything to your namespaces. Ask an admin to register one.';
  return empty('market', 'No services yet', text);
}

/** @param {PageContext} context */
export function marketplacePage({ signal }) {
  const results = region(loading());
  /** @type {Listing<ServiceClass>} */
  let classes = { items: [], complete: false };
  /** @type {Listing<Plan>} */
  let plans = { items: [], complete: false };
  let search = '';
  let limit = CARDS_AT_ONCE;

  /** @param {ServiceClass} service */
  const isFound = (service) =>
    matchesSearch(search, [
      displayName(service),
      providerOf(service),
      service.spec.externalName,
      service.spec.description,
      ...(service.spec.tags ?? []),
    ]);

  function cards() {
    const error = classes.error ?? plans.error;
    if (error) return failure(error);
    if (!classes.complete || !plans.complete) return loading();
    const offered = classes.items.filter(isOffered);
    if (!offered.length) return nothingOffered();
    const found = offered.filter(isFound).sort((a, b) => displayName(a).localeCompare(displayName(b)));
    if (!found.length) return empty('search', 'No service matches', 'Try a shorter search, or other words.');
    const groups = byClass(plans.items);
    const cardOf = (/** @type {ServiceClass} */ it) =>
      serviceCard(it, groups.get(classKey(it.spec.broker, it.spec.externalID)) ?? []);
    const more = () => {
      limit += CARDS_AT_ONCE;
      draw();
    };
    return [
      h('ul', { class: 'services', 'aria-label': 'Services' }, found.slice(0, limit).map(cardOf)),
      found.length > limit && button('Show more', more, { look: 'centred' }),
    ];
  }

  const draw = () => show(results, cards());
  follow({ path: 'serviceclasses' }, signal, (listing) => {
    classes = listing;
    draw();
  });
  follow({ path: 'serviceplans' }, signal, (listing) => {
    plans = listing;
    draw();
  });
  const onSearch = (/** @type {string} */ text) => {
    search = text;
    draw();
  };
  return [
    pageHeader('Marketplace', { lead: 'Pick a service, compare its plans, and order an instance.' }),
    h('div', 'toolbar', searchBox('Search services', onSearch)),
    results,
  ];
}
