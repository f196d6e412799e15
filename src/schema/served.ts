import { systemClock, within } from '../runtime/clock.js';
import { tableOf, Unpacker } from './open-api.js';
import type { ResourceSchema, SchemaSource } from './schema.js';

/** As often as the API server looks for its own policies. */
const RECHECK_MS = 5000;
/** How soon to look again for an API version that had no schema, since its CRD may just have been created. */
const RECHECK_MISSING_MS = 250;
/** How long to wait for a new index, when there is an old one to use. */
const PATIENCE_MS = 1000;

type Index = Map<string, string>;

/** The path of each API version's document, with a hash of its content. */
export async function readIndex(get: (path: string) => Promise<unknown>): Promise<Index> {
  const { paths } = (await get('/openapi/v3')) as { paths: Record<string, { serverRelativeURL: string }> };
  return new Map(
    Object.entries(paths).flatMap(([path, { serverRelativeURL }]) => {
      const apiVersion = /^(?:api\/(v1)|apis\/([^/]+\/[^/]+))$/.exec(path)?.slice(1).join('');
      return apiVersion ? [[apiVersion, serverRelativeURL] as const] : [];
    }),
  );
}

/** Asking by a hash that has just gone stale would be answered with a redirect. */
const withoutHash = (url: string): string => url.replace(/\?.*/, '');

/** A cluster's schemas. An API version is read on first use, and again once its hash has changed. */
export function servedSchemas(get: (path: string) => Promise<unknown>, clock = systemClock): SchemaSource {
  const held = new Map<string, { url: string; resources: Promise<ResourceSchema[]> }>();
  let last: { index: Index; at: number } | undefined;
  let reading: Promise<Index> | undefined;

  async function refresh(): Promise<Index> {
    // A schema seldom changes, so the last one serves while the API server does not answer.
    const known = last?.index;
    const index = await (known ? within(PATIENCE_MS, readIndex(get)).catch(() => known) : readIndex(get));
    last = { index, at: clock.monotonic() };
    for (const [apiVersion, { url }] of held) if (index.get(apiVersion) !== url) held.delete(apiVersion);
    return index;
  }

  function read(apiVersion: string, url: string, group: string): Promise<ResourceSchema[]> {
    const known = held.get(apiVersion);
    if (known) return known.resources;
    const resources = get(withoutHash(url)).then((it) =>
      new Unpacker(tableOf(apiVersion, it)).resources(group),
    );
    held.set(apiVersion, { url, resources });
    resources.catch(() => held.delete(apiVersion));
    return resources;
  }

  return async (group, version) => {
    const named = (index: Index): [string, string][] =>
      [...index].filter(([apiVersion]) => {
        const wanted = version ?? apiVersion.replace(/.*\//, '');
        return apiVersion === (group ? `${group}/${wanted}` : wanted);
      });
    let index = last?.index;
    const age = clock.monotonic() - (last?.at ?? 0);
    if (!index || age > (named(index).length > 0 ? RECHECK_MS : RECHECK_MISSING_MS))
      index = await (reading ??= refresh().finally(() => (reading = undefined)));
    return (await Promise.all(named(index).map((entry) => read(...entry, group)))).flat();
  };
}
