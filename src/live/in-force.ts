import { compileOptions, type Installation } from '../installation.js';
import type { Home } from '../kube/names.js';
import { keyOf } from '../kube/resources.js';
import { link, type Linked, type PolicySource } from '../rules/loading/link.js';
import { InputError } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import type { Steps } from '../runtime/steps.js';
import { acceptedCopy, copyName, isCopy, readCopy } from './accepted.js';
import { Compiler, placeOf } from './compiler.js';
import { sourcesIn, stemOf, type LiveSource } from './sources.js';

interface Accepted {
  source: LiveSource;
  order: number;
  compiled: PolicySource[];
}

interface Refused {
  source: LiveSource;
  cause: string;
  /** Whether an earlier text of it is in force. */
  hasFallback: boolean;
}

export const describeRefusal = ({ cause, hasFallback }: Refused): string =>
  `${cause.replaceAll('\n', '; ')} (${hasFallback ? 'its last accepted text stays in force' : 'it is not in force'})`;

export interface InForce {
  linked: Linked;
  refused: Refused[];
  /** One line for each source that a newer one of the same stem has replaced. */
  superseded: string[];
  /** Accepted copies to write, with the resourceVersion of any that they replace. */
  unstored: KubeObject[];
  orphans: KubeObject[];
}

export interface InForceOptions {
  home: Home;
  /** The policies that come with the configuration. */
  base: readonly PolicySource[];
  compiler: Compiler;
}

export const inForceOptions = ({ config, sources }: Installation): InForceOptions => ({
  home: config,
  base: sources,
  compiler: new Compiler(compileOptions(config)),
});

/**
 * Which text of each source is in force. It depends on nothing but what is stored, so a replica that has just
 * started agrees with one that saw every write.
 */
export const policiesInForce = (
  options: InForceOptions,
  configMaps: readonly KubeObject[],
): Promise<InForce> => options.compiler.run(choosing(options, configMaps));

/** The same in steps, for `Compiler.run`. */
export function* choosing(
  { home, base, compiler }: InForceOptions,
  configMaps: readonly KubeObject[],
): Steps<InForce> {
  const copies = new Map(
    configMaps.filter((it) => isCopy(it, home.instance)).map((it) => [it.metadata.name, it]),
  );
  const sources = sourcesIn(configMaps, home.instance);
  const accepted = new Map<LiveSource, Accepted>();
  let changed: LiveSource[] = [];
  for (const source of sources) {
    const copy = copies.get(copyName(source));
    const stored = copy && readCopy(copy, source.files);
    // A copy that no longer compiles, as after a rollback, counts as none.
    const compiled = stored && (yield* orProblem(compiler.compile(source, stored.files)));
    if (stored && Array.isArray(compiled)) accepted.set(source, { source, order: stored.order, compiled });
    if (!accepted.has(source) || stored?.files !== source.files) changed.push(source);
    yield;
  }

  const unstored: KubeObject[] = [];
  function* accept(source: LiveSource): Steps<void> {
    const { name, files, order, parts } = source;
    if (!files) throw new InputError(`${placeOf(name)}only some of ${parts.join(', ')} have been updated`);
    const candidate = { source, order, compiled: yield* compiler.compile(source, files) };
    refuseClash(base, [...accepted.values()], candidate);
    yield;
    const copy = acceptedCopy(home, source, files);
    const { resourceVersion } = copies.get(copy.metadata.name)?.metadata ?? {};
    unstored.push({ ...copy, metadata: { ...copy.metadata, resourceVersion } });
    accepted.set(source, candidate);
  }

  // Of two writes that clash the earlier wins. A refused one is tried again, since it may refer to a later one.
  changed.sort((a, b) => a.order - b.order);
  let refused: Refused[];
  for (; ; changed = refused.map(({ source }) => source)) {
    refused = [];
    for (const source of changed) {
      const cause = yield* orProblem(accept(source));
      if (typeof cause === 'string') refused.push({ source, cause, hasFallback: accepted.has(source) });
      yield;
    }
    if (refused.length === changed.length) break;
  }

  const all = sources.flatMap((source) => accepted.get(source) ?? []);
  const owned = new Set(sources.map(copyName));
  return {
    linked: linkInForce(base, all),
    refused,
    superseded: all.flatMap((it) => {
      const newer = successorOf(it, all)?.source.name;
      return newer ? `${placeOf(it.source.name)}superseded by ${newer}; delete it` : [];
    }),
    unstored,
    orphans: [...copies.values()].filter(({ metadata }) => !owned.has(metadata.name ?? '')),
  };
}

/** Gives the message in place of the result if the input is bad. */
function* orProblem<T>(steps: Steps<T>): Steps<T | string> {
  try {
    return yield* steps;
  } catch (error) {
    if (error instanceof InputError) return error.message;
    throw error;
  }
}

/** Throws if the candidate clashes with the other sources. It may drop a policy that they bind, as deleting it would. */
function refuseClash(base: readonly PolicySource[], accepted: Accepted[], candidate: Accepted): void {
  const others = accepted.filter(({ source }) => source !== candidate.source);
  // Last, so that a clash is reported at its own line.
  const { problems, dangling } = linkInForce(base, [...others, candidate]);
  const own = (line: string): boolean => line.startsWith(placeOf(candidate.source.name));
  const known = problems.length > 0 ? linkInForce(base, accepted).problems : [];
  const causes = [...problems.filter((line) => own(line) || !known.includes(line)), ...dangling.filter(own)];
  if (causes.length > 0) throw new InputError(causes.join('\n'));
}

function linkInForce(base: readonly PolicySource[], accepted: Accepted[]): Linked {
  const inForce = accepted.filter((it) => !successorOf(it, accepted));
  return link([...base, ...inForce.flatMap(({ compiled }) => compiled)]);
}

/** kustomize gives each edit a new name, and leaves the old ConfigMap until it is pruned. */
function successorOf(old: Accepted, all: Accepted[]): Accepted | undefined {
  return all.find(
    (it) =>
      it.order > old.order &&
      stemOf(it.source.name) === stemOf(old.source.name) &&
      sharesAName(it.compiled, old.compiled),
  );
}

function sharesAName(one: PolicySource[], other: PolicySource[]): boolean {
  const namesIn = ({ names, others }: PolicySource): string[] => [
    ...names.keys(),
    ...others.map(({ object }) => `${object.kind} ${keyOf(object.metadata)}`),
  ];
  const taken = new Set(one.flatMap(namesIn));
  return other.flatMap(namesIn).some((name) => taken.has(name));
}
