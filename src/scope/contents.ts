import type { Namespace, NamespaceView } from './namespace.js';

/** What rules read of a larger Namespace is read live each time, so that its size costs no memory. */
export const MAX_KEPT_LENGTH = 2048;

/** What the rules in force read of each managed namespace. Each is kept for as long as its version is cached. */
export class Contents {
  private readonly kept = new WeakMap<Namespace, Namespace>();

  constructor(readonly view: NamespaceView) {}

  keep(outline: Namespace, content: Namespace): void {
    if (this.kept.has(outline)) return;
    const part = this.view.of(content);
    if (JSON.stringify(part).length <= MAX_KEPT_LENGTH) this.kept.set(outline, part);
  }

  /** Nothing for other rules than those it was kept for, since they might read what was dropped. */
  get(outline: Namespace, view: NamespaceView): Namespace | undefined {
    return view.digest === this.view.digest ? this.kept.get(outline) : undefined;
  }
}
