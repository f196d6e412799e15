import type { Cluster } from '../../kube/cluster.js';
import { isSecret } from '../../kube/redact.js';
import { guessResource } from '../../kube/resources.js';
import { meetsAll, selectorText } from '../../kube/selector.js';
import type { KubeObject, ObjectMeta } from '../../runtime/object.js';
import { missingSource } from './sources.js';
import { render, type Template } from './templates.js';

/** What one template comes to in one namespace. */
export interface Preview {
  kind: string;
  name: string;
  action: 'apply' | 'adopt' | 'skip' | 'fail';
  /** Why it is skipped or fails. */
  reason?: string | undefined;
  copyFrom?: string | undefined;
  /** Left out for a Secret. */
  object?: KubeObject | undefined;
}

/** What would be provisioned in `namespace`. It reads no Secret's content. */
export async function preview(
  templates: readonly Template[],
  namespace: ObjectMeta,
  sources: { cluster: Cluster; namespace: string },
): Promise<Preview[]> {
  const previews: Preview[] = [];
  for (const { template, object, problem } of render(templates, namespace)) {
    const { adopt, copyFrom } = template;
    const lacking = !problem && (await lacksSource(template, sources));
    const reason = lacking ? missingSource(template, sources.namespace) : problem;
    const action = reason ? 'fail' : adopt ? 'adopt' : 'apply';
    const shown = reason || isSecret(object) ? undefined : object;
    previews.push({ kind: object.kind, name: object.metadata.name, action, reason, copyFrom, object: shown });
  }
  for (const { object, tenants } of templates.filter((it) => !meetsAll(it.tenants, namespace.labels))) {
    const reason = `it is for ${selectorText(tenants)}`;
    previews.push({ kind: object.kind, name: object.metadata.name, action: 'skip', reason });
  }
  return previews;
}

/** False too for a caller who may not look. */
async function lacksSource(
  { object, copyFrom: name }: Template,
  { cluster, namespace }: { cluster: Cluster; namespace: string },
): Promise<boolean> {
  if (!name) return false;
  try {
    for await (const _ of cluster.list(guessResource(object), { namespace, name, metadataOnly: true }))
      return false;
    return true;
  } catch {
    return false;
  }
}
