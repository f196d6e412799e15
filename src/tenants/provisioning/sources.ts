import type { Cache } from '../../kube/cache.js';
import type { Cluster } from '../../kube/cluster.js';
import { guessResource } from '../../kube/resources.js';
import type { KubeObject } from '../../runtime/object.js';
import type { Named, Template } from './templates.js';

const sourceOf = ({ object, copyFrom }: Template): string => `${object.kind} "${copyFrom}"`;

export const missingSource = (template: Template, namespace: string): string =>
  `its source, ${sourceOf(template)}, does not exist in namespace ${namespace}`;

/** The Secrets and ConfigMaps in Scopegate's namespace that templates copy. Each is watched by name. */
export class Sources {
  /** Counts their changes. */
  version = 0;
  /** Resolves once each has been read, or could not be. */
  readonly answered: Promise<unknown>;
  private readonly caches = new Map<string, Cache>();

  constructor(
    templates: readonly Template[],
    cluster: Cluster,
    private readonly namespace: string,
    changed: () => void,
    signal: AbortSignal,
  ) {
    for (const template of templates) {
      if (!template.copyFrom || this.caches.has(sourceOf(template))) continue;
      const query = { namespace, name: template.copyFrom };
      const cache = cluster.caches.get({ resource: guessResource(template.object), query });
      this.caches.set(sourceOf(template), cache);
      cache.subscribe(() => {
        this.version++;
        changed();
      }, signal);
    }
    this.answered = Promise.all([...this.caches.values()].map((cache) => cache.use(signal).answered(signal)));
  }

  /** Why the template's source cannot be copied now. */
  problem(template: Template): string | undefined {
    const cache = this.caches.get(sourceOf(template));
    if (!cache || this.get(template)) return undefined;
    if (cache.hasSynced) return missingSource(template, this.namespace);
    return `its source, ${sourceOf(template)}, cannot be read: ${cache.problem ?? 'there is no answer yet'}`;
  }

  /** With the source's content. Its labels and annotations stay behind, since they may mean something to others. */
  fill(template: Template, object: Named): Named {
    const source = this.get(template);
    return source
      ? { type: source.type, ...object, data: source.data, binaryData: source.binaryData }
      : object;
  }

  private get(template: Template): KubeObject | undefined {
    return this.caches.get(sourceOf(template))?.get(`${this.namespace}/${template.copyFrom}`);
  }
}
