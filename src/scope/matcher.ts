import type { Config } from '../config/schema.js';
import { meetsAll, requirementsOf, type Labels, type Requirement } from '../kube/selector.js';

/** Why a namespace's name alone decides whether it is managed. */
export type NameReason = 'own' | 'excluded' | 'always' | 'listed' | 'unlisted' | 'everything';

/** Which namespaces are managed, as a pure function of a name and labels. */
export class Matcher {
  readonly own: string;
  /** Empty unless the scope is a selector. */
  readonly requirements: readonly Requirement[];
  private readonly named = new Map<string, NameReason>();
  private readonly otherwise: NameReason | undefined;

  constructor({ scope, namespace }: Pick<Config, 'scope' | 'namespace'>) {
    this.own = namespace;
    this.requirements = requirementsOf(scope.namespaceSelector);
    if (!scope.namespaceSelector) this.otherwise = scope.namespaces ? 'unlisted' : 'everything';
    for (const name of scope.namespaces ?? []) this.named.set(name, 'listed');
    for (const name of scope.alwaysManaged) this.named.set(name, 'always');
    for (const name of scope.exclude) this.named.set(name, 'excluded');
    this.named.set(namespace, 'own');
  }

  /** Undefined when the labels decide. */
  reason(name: string): NameReason | undefined {
    return this.named.get(name) ?? this.otherwise;
  }

  /** Undefined when the labels decide. */
  byName(name: string): boolean | undefined {
    const reason = this.reason(name);
    return reason && reason !== 'excluded' && reason !== 'unlisted';
  }

  matches(name: string, labels: Labels | undefined): boolean {
    return this.byName(name) ?? meetsAll(this.requirements, labels);
  }

  names(...reasons: NameReason[]): string[] {
    return [...this.named].flatMap(([name, reason]) => (reasons.includes(reason) ? [name] : [])).sort();
  }
}
