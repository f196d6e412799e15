/** The namespace in a key such as `shop/web`, or '' for a cluster-scoped object. */
export const namespaceOfKey = (key: string): string => key.slice(0, Math.max(key.indexOf('/'), 0));

/** Items by key, indexed by namespace. */
export class NamespaceIndex<T> {
  private readonly byNamespace = new Map<string, Map<string, T>>();

  constructor(readonly namespaceOf = namespaceOfKey) {}

  get(key: string): T | undefined {
    return this.byNamespace.get(this.namespaceOf(key))?.get(key);
  }

  set(key: string, item: T): void {
    const namespace = this.namespaceOf(key);
    this.byNamespace.set(namespace, (this.byNamespace.get(namespace) ?? new Map<string, T>()).set(key, item));
  }

  delete(key: string): void {
    const namespace = this.namespaceOf(key);
    const items = this.byNamespace.get(namespace);
    if (items?.delete(key) && items.size === 0) this.byNamespace.delete(namespace);
  }

  in(namespace: string): T[] {
    return [...(this.byNamespace.get(namespace)?.values() ?? [])];
  }

  hasAnyIn(namespace: string): boolean {
    return this.byNamespace.has(namespace);
  }

  namespaces(): string[] {
    return [...this.byNamespace.keys()];
  }

  *values(): IterableIterator<T> {
    for (const items of this.byNamespace.values()) yield* items.values();
  }
}
