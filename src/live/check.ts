import { schemasFor } from '../build-dependencies.js';
import type { Installation } from '../installation.js';
import type { Cluster } from '../kube/cluster.js';
import type { Home } from '../kube/names.js';
import type { Decision } from '../rules/decide.js';
import { idleExceptions } from '../rules/existing/exception.js';
import type { Linked } from '../rules/loading/link.js';
import type { AdmissionRequest } from '../rules/request.js';
import { spellingWarnings } from '../rules/spelling/check.js';
import { within } from '../runtime/clock.js';
import type { KubeObject } from '../runtime/object.js';
import type { Steps } from '../runtime/steps.js';
import { placeOf } from './compiler.js';
import { choosing, type InForce, type InForceOptions } from './in-force.js';
import { isSource, sourcesIn } from './sources.js';

const MAX_LINES = 20;
const SPELLING_MS = 3000;

type Adviser = (linked: Linked, own: (place?: string) => boolean) => Promise<string[]>;

export const EXEMPT: Decision = {
  allowed: true,
  findings: [],
  annotations: [],
  patch: [],
  results: [],
  skipped: 'exempt',
};

/** Whether the request creates, changes or deletes a source. Before its objects are parsed, whether it might. */
export function touchesSource(request: AdmissionRequest, { instance, namespace }: Home): boolean {
  const versions = [request.object, request.oldObject].filter((version) => version?.metadata);
  return (
    request.namespace === namespace &&
    request.resource.resource === 'configmaps' &&
    request.resource.group === '' &&
    (versions.length === 0 || versions.some((version) => isSource(version, instance)))
  );
}

/** Refuses a write that the replicas would not accept, by asking what they would make of it. */
export async function checkWrite(
  options: InForceOptions,
  stored: readonly KubeObject[],
  written: KubeObject,
  advise: Adviser,
): Promise<Decision> {
  const { name } = written.metadata;
  const latest = { ...written.metadata, resourceVersion: String(Number.MAX_SAFE_INTEGER) };
  const after = [
    ...stored.filter(({ metadata }) => metadata.name !== name),
    { ...written, metadata: latest },
  ];
  const source = sourcesIn(after, options.home.instance).find(({ parts }) => parts.includes(name ?? ''));
  // A source in several ConfigMaps is checked when the last of them is written.
  if (!source?.files) return EXEMPT;

  function* compare(): Steps<[InForce, InForce]> {
    return [yield* choosing(options, stored), yield* choosing(options, after)];
  }
  await options.compiler.prepare([source]);
  const [{ linked: before }, { linked, refused }] = await options.compiler.run(compare());
  const cause = refused.find((it) => it.source.name === source.name)?.cause;
  if (cause !== undefined) return verdict('Deny', cause.split('\n'));
  const own = (line = ''): boolean => line.startsWith(placeOf(source.name));
  return verdict('Warn', [
    ...linked.notices.filter(own),
    ...(await advise(linked, own)),
    ...linked.dangling.filter((line) => !before.dangling.includes(line)),
  ]);
}

function verdict(action: 'Deny' | 'Warn', lines: string[]): Decision {
  const more = lines.length > MAX_LINES ? [`and ${lines.length - MAX_LINES} more`] : [];
  const findings = [...lines.slice(0, MAX_LINES), ...more].map((message) => ({
    rule: 'policies',
    action,
    message,
  }));
  return { ...EXEMPT, skipped: undefined, allowed: action === 'Warn', findings };
}

/** What is probably a mistake in a valid text. */
export function adviser(installation: Installation, cluster: Cluster): Adviser {
  const schemas = schemasFor(installation, cluster);
  return async (linked, own) => {
    const { rules, exceptions } = installation.snapshotOf(linked);
    const written = rules.filter(({ document }) => own(document?.source.file));
    const spelling = spellingWarnings(written, schemas);
    return [
      ...idleExceptions(exceptions, rules).filter(own),
      ...(await within(SPELLING_MS, spelling).catch(() => [])),
    ];
  };
}
