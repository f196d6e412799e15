import { indexIn } from '../compare.js';
import { overload, type Overload } from './overload.js';

function contains(list: unknown[], items: unknown[]): boolean {
  return items.every((item) => indexIn(list, item) >= 0);
}

function cost(passes: number): (a: unknown[], b: unknown[]) => number {
  return (a, b) => 1 + passes * a.length * b.length;
}

export const sets: Overload[] = [
  overload('sets.contains(list<T>, list<T>): bool', contains, cost(1)),
  overload(
    'sets.equivalent(list<T>, list<T>): bool',
    (a: unknown[], b: unknown[]) => contains(a, b) && contains(b, a),
    cost(2),
  ),
  overload(
    'sets.intersects(list<T>, list<T>): bool',
    (a: unknown[], b: unknown[]) => b.length > 0 && a.some((item) => indexIn(b, item) >= 0),
    cost(1),
  ),
];
