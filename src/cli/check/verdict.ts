import { LICENSE_LABEL } from '../../license/checker.js';
import type { Manifest } from '../../manifests/files.js';
import { decide, type Decision } from '../../rules/decide.js';
import type { PatchOperation } from '../../rules/patch.js';
import { isClusterScoped } from '../../rules/request.js';
import type { Action } from '../../rules/rule.js';
import { nearMisses } from './near-misses.js';
import { prepare, type Offline, type Write } from './offline.js';

/** One of the `results` of `check -o json`. */
export interface Verdict {
  file: string;
  line: number;
  kind: string;
  namespace: string | undefined;
  name: string;
  allowed: boolean;
  skipped: Decision['skipped'];
  findings: { rule: string; action: Action; message: string }[];
  mutations: PatchOperation[];
}

export async function judge(
  offline: Offline,
  { source, ...write }: Write & Pick<Manifest, 'source'>,
  notes: Set<string>,
): Promise<Verdict> {
  const { gate } = offline;
  const { object } = write;
  const { request, assume } = await prepare(offline, write);
  const namespace = isClusterScoped(request) ? undefined : request.namespace;
  if (assume) {
    notes.add(
      `namespace "${namespace}" is in neither the input nor the cluster, so it is judged as if managed`,
    );
    if (object.kind === 'Secret' && object.metadata.labels?.[LICENSE_LABEL])
      notes.add(`the licence in "${namespace}" does not count until that Namespace is given, and managed`);
  }
  for (const text of nearMisses(gate.snapshots.current.rules, request)) notes.add(text);

  const mutation = await decide(gate, 'mutate', request, { assume });
  const mutated = { ...request, object: mutation.object ?? request.object };
  const verdict = mutation.allowed ? await decide(gate, 'validate', mutated, { assume }) : undefined;
  const findings = [...mutation.findings, ...(verdict?.findings ?? [])];
  return {
    file: source.file,
    line: source.line,
    kind: object.kind,
    namespace,
    name: object.metadata.name ?? object.metadata.generateName ?? '',
    allowed: verdict?.allowed ?? false,
    skipped: mutation.skipped === 'no-rules' ? verdict?.skipped : mutation.skipped,
    findings: findings.map(({ rule, action, message }) => ({ rule, action, message })),
    // A patch to a Secret may hold its data.
    mutations: mutation.patch.map((step) =>
      object.kind === 'Secret' && 'value' in step && !step.path.startsWith('/metadata')
        ? { ...step, value: '(hidden)' }
        : step,
    ),
  };
}
