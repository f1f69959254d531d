// Keeps a collection current: list, then watch, and take up again after any break.
// A browser allows six connections to a host, so a page follows at most two collections, and a
// hidden tab holds no watch.

import { ApiError, call, send } from './client.js';
import { parseReply } from './json.js';
import { noteNamespace } from './session.js';

/** The first page is small, so that it is on screen at once. */
const FIRST_PAGE = 250;
const LATER_PAGES = 2500;
const REDRAW_MS = 60;
const WATCH_SECONDS = 120;
const MAX_PAUSE_MS = 5000;

/** @type {Set<unknown>} */
const broken = new Set();

/** Fires `change` when `isConnected` may have. */
export const connectionEvents = new EventTarget();
export const isConnected = () => broken.size === 0;

/**
 * Calls `onChange` with the collection now, and again after each burst of changes, until `signal` aborts.
 * @param {ApiRequest} request
 * @param {AbortSignal} signal
 * @param {(listing: Listing<any>) => void} onChange
 */
export function follow(request, signal, onChange) {
  const feed = new Feed(request, signal, onChange);
  signal.addEventListener('abort', () => feed.setBroken(false));
  feed.run();
}

/** @param {Resource} object */
const keyOf = ({ metadata }) => `${metadata.namespace ?? ''} ${metadata.name}`;

class Feed {
  /**
   * @param {ApiRequest} request
   * @param {AbortSignal} signal
   * @param {(listing: Listing<any>) => void} onChange
   */
  constructor(request, signal, onChange) {
    this.request = request;
    this.signal = signal;
    this.onChange = onChange;
    /** @type {Map<string, Resource>} */
    this.objects = new Map();
    /** Where to watch from. Empty when a list is needed. */
    this.version = '';
    this.complete = false;
    this.failures = 0;
    this.isRedrawDue = false;
  }

  async run() {
    while (!this.signal.aborted) {
      try {
        if (!this.version) await this.list();
        await this.untilVisible();
        await this.watch();
      } catch (error) {
        if (this.signal.aborted || !this.recover(error)) return;
      }
      const pause = Math.min(250 * 2 ** this.failures, MAX_PAUSE_MS);
      await new Promise((resolve) => setTimeout(resolve, pause * (0.5 + Math.random() / 2)));
    }
  }

  /**
   * Says whether to try again.
   * @param {unknown} error
   */
  recover(error) {
    const code = error instanceof ApiError ? error.code : 0;
    const isRefusal = code >= 400 && code < 500 && code !== 429;
    const isFinal = isRefusal && !this.version && code !== 410;
    // A refused watch is too old, or has outlived a grant. A new list settles either.
    if (isRefusal) this.version = '';
    this.failures += 1;
    this.setBroken(!isRefusal);
    if (isFinal || !this.complete) this.onChange({ items: [], complete: false, error });
    return !isFinal;
  }

  async list() {
    const objects = new Map();
    let version = '';
    let next = '';
    do {
      const query = { ...this.request.query, limit: next ? LATER_PAGES : FIRST_PAGE, continue: next };
      const page = await call({ ...this.request, query }, this.signal);
      for (const object of page.items) objects.set(keyOf(object), object);
      version ||= page.metadata.resourceVersion;
      next = page.metadata.continue;
      // A first list is shown as it grows. A later one replaces the old only when it is whole.
      if (!this.complete || !next) {
        this.objects = objects;
        this.complete = !next;
        this.publish();
      }
    } while (next);
    this.version = version;
  }

  async untilVisible() {
    while (document.hidden) {
      const options = { once: true, signal: this.signal };
      await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, options));
    }
  }

  async watch() {
    if (this.signal.aborted) return;
    const attempt = new AbortController();
    const stop = () => attempt.abort();
    this.signal.addEventListener('abort', stop, { signal: attempt.signal });
    document.addEventListener('visibilitychange', stop, { signal: attempt.signal });
    // The server ends each watch on time, so one that lasts longer has died silently.
    const watchdog = setTimeout(stop, (WATCH_SECONDS + 10) * 1000);
    try {
      const query = {
        ...this.request.query,
        watch: true,
        allowWatchBookmarks: true,
        resourceVersion: this.version,
        timeoutSeconds: WATCH_SECONDS,
      };
      const response = await send({ ...this.request, query }, attempt.signal);
      this.failures = 0;
      this.setBroken(false);
      for await (const line of linesOf(response)) this.apply(parseReply(line));
    } catch (error) {
      if (!attempt.signal.aborted) throw error;
    } finally {
      clearTimeout(watchdog);
      stop();
    }
  }

  /** @param {{type: string, object: any}} change */
  apply({ type, object }) {
    if (type === 'ERROR') throw new ApiError(object);
    this.version = object.metadata.resourceVersion;
    if (type === 'BOOKMARK') return;
    if (type === 'DELETED') this.objects.delete(keyOf(object));
    else this.objects.set(keyOf(object), object);
    if (this.isRedrawDue) return;
    this.isRedrawDue = true;
    setTimeout(() => this.publish(), REDRAW_MS + this.objects.size / 50);
  }

  publish() {
    this.isRedrawDue = false;
    if (this.signal.aborted) return;
    const items = [...this.objects].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, object]) => object);
    for (const object of items) noteNamespace(object.metadata.namespace);
    this.onChange({ items, complete: this.complete });
  }

  /** @param {boolean} isBroken */
  setBroken(isBroken) {
    if (isBroken) broken.add(this);
    else broken.delete(this);
    connectionEvents.dispatchEvent(new Event('change'));
  }
}

/** @param {Response} response */
async function* linesOf({ body }) {
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinished + chunk.value).split('\n');
    unfinished = lines.pop() ?? '';
    yield* lines.filter(Boolean);
  }
}
