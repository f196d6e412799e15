// Preloaded into a replica, it raises time limits and changes nothing else. A test can then count every slip as a
// fault, however busy the machine is.
import { register } from 'node:module';
import { isMainThread } from 'node:worker_threads';

const LIMITS = {
  // Past these, a write is documented to fail open.
  '/dist/scope/scope.js': ['READ_BUDGET_MS', 10_000],
  '/dist/registration/entries.js': ['OUTSIDE_TIMEOUT_SECONDS', 30],
  // Past these, a stalled watch is noticed, and the race would no longer meet a cache that is wrong.
  '/dist/kube/list-watch.js': ['LATE_MS', 300_000],
  '/dist/kube/cache.js': ['STALE_AFTER_MS', 300_000],
};

export async function load(url, context, next) {
  const loaded = await next(url, context);
  const [name, value] = Object.entries(LIMITS).find(([file]) => url.endsWith(file))?.[1] ?? [];
  if (!name) return loaded;
  const [source, definition] = [String(loaded.source), new RegExp(`const ${name} = [\\d_]+;`)];
  if (!definition.test(source)) throw new Error(`${url} no longer defines ${name}`);
  return { ...loaded, source: source.replace(definition, `const ${name} = ${value};`) };
}

if (isMainThread) register(import.meta.url);
