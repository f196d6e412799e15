/** Limits memory, as `sizeOf` counts it, in all and for each namespace. */
export class Budget {
  private readonly used = new Map<string, number>();
  private total = 0;

  constructor(
    private readonly mostBytes: number,
    private readonly shareOf: (namespace: string) => number,
  ) {}

  /** False, and nothing is taken, if there is no room. A negative number gives bytes back. */
  take(namespace: string, bytes: number): boolean {
    const used = (this.used.get(namespace) ?? 0) + bytes;
    if (used > this.shareOf(namespace) || this.total + bytes > this.mostBytes) return false;
    this.total += bytes;
    if (used > 0) this.used.set(namespace, used);
    else this.used.delete(namespace);
    return true;
  }
}
