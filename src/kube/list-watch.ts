import type { Logger } from 'pino';
import { backoff, sleep } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import type { WatchedCache } from './cache.js';
import type { Query, ReadOptions } from './cluster.js';
import { ApiError, hasStatus, type Http } from './http.js';
import { JsonSplitter } from './json-stream.js';
import { keyOf, pathOf, resourceName, type Resource } from './resources.js';
import { selectorText } from './selector.js';

/** The API server and etcd each hold a whole page, so the size of one page sets the item limit of the next. */
const PAGE = { firstItems: 100, mostItems: 500, bytes: 16 << 20 };

/** Bookmarks are too rare to reveal a dead connection, so each watch is short, and fails if it ends `lateMs` late. */
export const WATCH_LIMITS = { seconds: 15, lateMs: 5000 };

/** How far a list has come: the token of its next page, and the version that it shows. */
interface Position {
  continue?: string | undefined;
  resourceVersion?: string | undefined;
}

type WatchEvent =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: KubeObject }
  | { type: 'ERROR'; object: { code: number; message: string; details?: { retryAfterSeconds?: number } } };

function url(resource: Resource, query: Query, parameters: Record<string, string | number>): string {
  const all = {
    ...parameters,
    labelSelector: selectorText(query.labels ?? []),
    fieldSelector: query.name ? `metadata.name=${query.name}` : '',
  };
  const given = Object.entries(all).filter(([, value]) => value !== '');
  const search = given.map(([key, value]) => `${key}=${encodeURIComponent(value)}`).join('&');
  return `${pathOf(resource, { namespace: query.namespace })}?${search}`;
}

const accept = (query: Query, as: string): string | undefined =>
  query.metadataOnly ? `application/json;as=${as};g=meta.k8s.io;v=v1` : undefined;

/** Items of a list leave out their kind, and metadata-only ones give another. */
const typed = (object: KubeObject, { apiVersion, kind }: Resource): KubeObject =>
  Object.assign(object, { apiVersion, kind });

/** A page's `limit` counts items, of up to a megabyte or two each, so they are handed on as they arrive. */
async function* itemsFrom(
  position: Position,
  http: Http,
  resource: Resource,
  query: Query,
  options: ReadOptions,
): AsyncIterable<KubeObject> {
  const { timeoutMs = 20_000, charge } = options;
  const call = { ...options, timeoutMs, accept: accept(query, 'PartialObjectMetadataList') };
  let limit = PAGE.firstItems;
  do {
    const path = url(resource, query, { limit, continue: position.continue ?? '' });
    const page = new JsonSplitter('list');
    let bytes = 0;
    for await (const chunk of http.stream(path, call)) {
      bytes += chunk.length;
      const { texts, size } = page.push(chunk);
      await charge?.(size);
      for (const text of texts) yield typed(page.parse(text) as KubeObject, resource);
    }
    limit = Math.min(Math.ceil((limit * PAGE.bytes) / bytes), PAGE.mostItems);
    const { metadata } = page.end() as { metadata?: Position };
    position.continue = metadata?.continue;
    position.resourceVersion = metadata?.resourceVersion;
  } while (position.continue);
}

/**
 * Each object once, at the reader's pace. The API server ends a response after a minute and a continue token after
 * a few, so a list that breaks is taken up again, for as long as each attempt brings something new.
 */
export async function* listObjects(
  http: Http,
  resource: Resource,
  query: Query,
  options: ReadOptions,
): AsyncIterable<KubeObject> {
  const position: Position = {};
  const given = new Set<string>();
  for (;;) {
    const before = given.size;
    try {
      for await (const item of itemsFrom(position, http, resource, query, options)) {
        const key = keyOf(item.metadata);
        if (given.has(key)) continue;
        given.add(key);
        yield item;
      }
      return;
    } catch (error) {
      if (options.signal?.aborted || given.size === before) throw error;
      if (hasStatus(error, 410)) position.continue = undefined;
    }
  }
}

/** Lists, then watches from there, for ever. The cache is marked stale from a failure until it has caught up. */
export async function keepWatching(
  http: Http,
  cache: WatchedCache,
  { log, limits, signal }: { log: Logger; limits: typeof WATCH_LIMITS; signal: AbortSignal },
): Promise<void> {
  const { clock } = http;
  const { resource, query = {} } = cache.request;
  let resourceVersion = '';

  async function list(): Promise<void> {
    const items: KubeObject[] = [];
    // It is never taken up again halfway, since the watch must start from the one version that every item shows.
    const position: Position = {};
    for await (const item of itemsFrom(position, http, resource, query, { signal }))
      items.push(cache.trim(item));
    cache.replace(items);
    resourceVersion = position.resourceVersion ?? '';
  }

  function handle(event: WatchEvent): void {
    if (event.type === 'ERROR') {
      const { code, message, details } = event.object;
      throw new ApiError(code, message, (details?.retryAfterSeconds ?? 0) * 1000);
    }
    resourceVersion = event.object.metadata.resourceVersion ?? resourceVersion;
    cache.heard();
    if (event.type === 'DELETED') cache.remove(keyOf(event.object.metadata));
    else if (event.type !== 'BOOKMARK') cache.put(cache.trim(typed(event.object, resource)));
  }

  async function watch(timeoutSeconds: number): Promise<void> {
    const began = clock.monotonic();
    const path = url(resource, query, {
      watch: 1,
      allowWatchBookmarks: 'true',
      resourceVersion,
      timeoutSeconds,
    });
    const timeoutMs = timeoutSeconds * 1000 + limits.lateMs;
    const response = await http.open('GET', path, {
      timeoutMs,
      signal,
      accept: accept(query, 'PartialObjectMetadata'),
    });
    const events = new JsonSplitter('watch');
    for await (const chunk of response)
      for (const text of events.push(chunk as Buffer).texts) handle(events.parse(text) as WatchEvent);
    if (clock.monotonic() - began < 500) throw new Error('the API server ended the watch at once');
    cache.heard();
    cache.setProblem(undefined);
  }

  for (let failures = 0; !signal.aborted;) {
    try {
      if (!resourceVersion) await list();
      // Neither a list nor opening a watch proves that watches work. After a failure, a short one that ends on time does.
      await watch(failures > 0 ? 1 : Math.floor(limits.seconds * (1 + clock.jitter() / 4)));
      if (failures > 0) log.info({ resource: resourceName(resource) }, 'watch recovered');
      failures = 0;
    } catch (error) {
      if (signal.aborted) return;
      // The server may come back from a restore of etcd, and a watch from a version that it has not reached
      // is silent, not refused. So every failure but a 429 is followed by a new list.
      if (!hasStatus(error, 429)) resourceVersion = '';
      const problem = messageOf(error);
      if (problem !== cache.problem)
        log.warn({ resource: resourceName(resource), problem }, 'watch failed; retrying');
      cache.setProblem(problem);
      const retryAfterMs = error instanceof ApiError ? error.retryAfterMs : 0;
      await sleep(backoff(++failures, 200, 5000, clock) + retryAfterMs, signal, clock);
    }
  }
}
