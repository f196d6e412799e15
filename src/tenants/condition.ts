import { NAMESPACES } from '../kube/resources.js';
import type { Namespace } from '../scope/namespace.js';
import { conditionOf, conditionType, MESSAGES, type TenantPhase } from './phases.js';
import { fieldManager, type Term } from './term.js';

/** Shows one tenant's phase on its Namespace, writing only on change. */
export class ReadyCondition {
  /** Our last write, which the cache may not show yet. */
  private written: { shown: string; over: string | undefined } | undefined;

  constructor(private readonly term: Term) {}

  /** Returns the message if it wrote one. */
  async show(namespace: Namespace, phase: TenantPhase, problems: string[]): Promise<string | undefined> {
    const { api, instance, signal } = this.term;
    const { name, uid, resourceVersion } = namespace.metadata;
    const message = [MESSAGES[phase], problems.join('; ')].filter(Boolean).join(': ').slice(0, 2000);
    const shown = `${phase} ${message}`;
    const cached = conditionOf(namespace, instance);
    const cacheAgrees = `${cached?.reason} ${cached?.message}` === shown;
    if (
      this.written
        ? this.written.shown === shown && (cacheAgrees || this.written.over === resourceVersion)
        : cacheAgrees
    ) {
      return undefined;
    }
    const status = phase === 'Active' ? 'True' : 'False';
    const since = cached?.status === status ? cached.lastTransitionTime : undefined;
    const condition = { type: conditionType(instance), status, reason: phase, message };
    const conditions = [{ ...condition, lastTransitionTime: since ?? new Date().toISOString() }];
    const body = { metadata: { name, uid }, status: { conditions } };
    await api.apply(NAMESPACES, body, fieldManager(instance, 'tenants'), { subresource: 'status', signal });
    const repeat = this.written?.shown === shown;
    this.written = { shown, over: resourceVersion };
    return repeat ? undefined : message;
  }
}
