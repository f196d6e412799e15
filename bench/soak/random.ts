import { createHash } from 'node:crypto';

/** Each name has its own sequence, so that one client's timing cannot change what another draws. */
export class Random {
  private draws = 0;

  constructor(
    private readonly seed: number,
    private readonly name: string,
  ) {}

  between(low: number, high: number): number {
    const digest = createHash('sha256').update(`${this.seed} ${this.name} ${this.draws++}`).digest();
    return low + (digest.readUInt32BE() / 2 ** 32) * (high - low);
  }

  chance(probability: number): boolean {
    return this.between(0, 1) < probability;
  }

  pick<T>(items: readonly T[]): T {
    return items[Math.floor(this.between(0, items.length))] as T;
  }

  shuffle<T>(items: readonly T[]): T[] {
    const keyed = items.map((item) => ({ item, key: this.between(0, 1) }));
    return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
  }
}
