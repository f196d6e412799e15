import { sizeOf } from '../runtime/size.js';
import type { Namespace, NamespaceView } from './namespace.js';

/** If rules read more of a Namespace than this, it is not kept, and is read live each time. */
const MAX_KEPT_BYTES = 8192;

/** What the rules in force read of each managed namespace. Each is kept for as long as its version is cached. */
export class Contents {
  private readonly kept = new WeakMap<Namespace, Namespace>();

  constructor(readonly view: NamespaceView) {}

  keep(trimmed: Namespace, content: Namespace): void {
    if (this.kept.has(trimmed)) return;
    const part = this.view.of(content);
    if (sizeOf(part) <= MAX_KEPT_BYTES) this.kept.set(trimmed, part);
  }

  /** Undefined if it was kept for other rules, since these might read what was dropped. */
  get(trimmed: Namespace, view: NamespaceView): Namespace | undefined {
    return view.digest === this.view.digest ? this.kept.get(trimmed) : undefined;
  }
}
