import type { Cache } from '../../kube/cache.js';
import { guessResource } from '../../kube/resources.js';
import type { KubeObject } from '../../runtime/object.js';
import type { ControllerContext } from '../controller-context.js';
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
  private readonly caches = new Map<Template, Cache>();
  private readonly namespace: string;

  constructor(
    templates: readonly Template[],
    { api, scope, signal }: ControllerContext,
    changed: () => void,
  ) {
    this.namespace = scope.matcher.own;
    const count = (): void => {
      this.version++;
      changed();
    };
    // Templates with the same source get the same cache.
    for (const template of templates.filter(({ copyFrom }) => copyFrom)) {
      const query = { namespace: this.namespace, name: template.copyFrom };
      const cache = api.caches.get({ resource: guessResource(template.object), query });
      this.caches.set(template, cache);
      cache.subscribe(count, signal);
    }
    this.answered = Promise.all([...this.caches.values()].map((cache) => cache.use(signal).answered(signal)));
  }

  /** Why the template's source cannot be copied now. */
  problem(template: Template): string | undefined {
    const cache = this.caches.get(template);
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
    return this.caches.get(template)?.get(`${this.namespace}/${template.copyFrom}`);
  }
}
