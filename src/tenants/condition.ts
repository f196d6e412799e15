import { NAMESPACES } from '../kube/resources.js';
import type { Condition, Namespace } from '../scope/namespace.js';
import { fieldManager, type ControllerContext } from './controller-context.js';
import { conditionOf, conditionType, MESSAGES, type TenantState } from './states.js';

/** Shows one tenant's state on its Namespace, writing only on change. */
export class ReadyCondition {
  /** Our last write, which the cache may not show yet. */
  private written: { condition: Condition; version: number } | undefined;

  constructor(private readonly context: ControllerContext) {}

  /** Returns the message if it is news. */
  async show(namespace: Namespace, state: TenantState, problems: string[]): Promise<string | undefined> {
    const { api, instance, signal } = this.context;
    const { name, uid, resourceVersion } = namespace.metadata;
    const message = [MESSAGES[state], problems.join('; ')].filter(Boolean).join(': ').slice(0, 2000);
    const status = state === 'Active' ? 'True' : 'False';
    const agrees = (other: Condition | undefined): boolean =>
      other?.status === status && other.reason === state && other.message === message;
    const { written } = this;
    const current =
      written && Number(resourceVersion) < written.version
        ? written.condition
        : conditionOf(namespace, instance);
    if (agrees(current)) return undefined;

    const since = current?.status === status ? current.lastTransitionTime : undefined;
    const lastTransitionTime = since ?? new Date().toISOString();
    const condition = { type: conditionType(instance), status, reason: state, message, lastTransitionTime };
    const body = { metadata: { name, uid }, status: { conditions: [condition] } };
    const options = { subresource: 'status', signal };
    const { metadata } = await api.apply(NAMESPACES, body, fieldManager(instance, 'tenants'), options);
    this.written = { condition, version: Number(metadata.resourceVersion) };
    return agrees(written?.condition) ? undefined : message;
  }
}
