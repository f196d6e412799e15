import type { Cluster } from '../../kube/cluster.js';
import { isSecret } from '../../kube/redact.js';
import { guessResource } from '../../kube/resources.js';
import { selectorText } from '../../kube/selector.js';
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
  const rendered = render(templates, namespace);
  for (const { template, object, problem } of rendered) {
    const reason =
      problem ??
      ((await lacksSource(template, sources)) ? missingSource(template, sources.namespace) : undefined);
    previews.push({
      kind: object.kind,
      name: object.metadata.name,
      action: reason ? 'fail' : template.adopt ? 'adopt' : 'apply',
      reason,
      copyFrom: template.copyFrom,
      object: reason || isSecret(object) ? undefined : object,
    });
  }
  for (const template of templates.filter((it) => render([it], namespace).length === 0)) {
    const { kind, metadata } = template.object;
    previews.push({
      kind,
      name: metadata.name,
      action: 'skip',
      reason: `it is for ${selectorText(template.tenants)}`,
    });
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
