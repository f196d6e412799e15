import { BuiltMap, isMap } from '../../cel/values.js';
import { and, loop, or, priceOf, type Formula } from '../formula.js';
import { ITEMS, type Place } from '../place.js';
import type { Shape } from '../shape.js';
import { cannot } from '../unsupported.js';
import {
  at,
  bindAll,
  branch,
  constant,
  defined,
  ERROR,
  leavesOf,
  when,
  type Leaf,
  type List,
  type Truth,
  type Value,
} from './value.js';

/** Makes lists of values, and names the variables of the loops that walk them. */
export class Lists {
  private depth = 0;

  constructor(private readonly shape: Shape) {}

  /** With `collection`, a map counts as the list of its keys. */
  from(value: Value, need: 'list' | 'collection'): List {
    if (value.is === 'list') return value;
    if (value.is === 'error') return FAILED;
    if (value.is === 'choice')
      return either(value.test, this.from(value.ifYes, need), this.from(value.ifNo, need));
    if (value.is === 'place') return this.walk(value.place, need);
    const items = value.is === 'constant' ? itemsOf(value.value, need) : undefined;
    return listOf((items ?? cannot('takes for a list what may not be one')).map(constant));
  }

  private walk(place: Place, need: 'list' | 'collection'): List {
    const { shape } = this;
    shape.need(place, need);
    const maxItems = shape.maxItems(place);
    const inLoop = <T>(visit: (item: Value, variable: string) => T): T => {
      const variable = `v${this.depth++}`;
      try {
        return visit(at({ text: variable, path: [...place.path, ITEMS] }), variable);
      } finally {
        this.depth--;
      }
    };
    const quantifier = (op: 'all' | 'exists') => (test: (item: Value) => Formula) =>
      inLoop((item, variable) => loop(op, shape.range(place, variable), test(item)));
    return {
      is: 'list',
      maxItems,
      every: quantifier('all'),
      some: quantifier('exists'),
      count: () => ({ is: 'computed', type: 'int', text: `size(${place.text})`, max: maxItems, cost: 0 }),
      printed: (change) =>
        inLoop((item, variable) => {
          // The order of a map's keys differs between the API server and Scopegate.
          shape.need(place, 'list');
          const [only, ...others] = leavesOf(change(item));
          if (only?.is !== 'place' || others.length > 0) return tooIntricate();
          shape.need(only.place, 'scalar');
          const text = `${place.text}.map(${variable}, ${only.place.text})`;
          const cost = maxItems * priceOf(only.place.text, 20 + shape.maxLength(only.place) / 100);
          return { is: 'computed', type: 'list', text, max: maxItems, cost };
        }),
    };
  }
}

const tooIntricate = (): never => cannot('compares lists that it builds');

export function itemsOf(value: unknown, need: 'list' | 'collection'): unknown[] | undefined {
  if (Array.isArray(value)) return value;
  if (need === 'list' || !isMap(value)) return undefined;
  return value instanceof BuiltMap ? [...value.entries.values()].map(([key]) => key) : Object.keys(value);
}

const FAILED: List = {
  is: 'list',
  maxItems: 0,
  every: () => false,
  some: () => false,
  count: () => ERROR,
  printed: () => ERROR,
};

export const listOf = (items: readonly Value[]): List => ({
  is: 'list',
  maxItems: items.length,
  every: (test) => and(...items.map((item) => and(defined(item), test(item)))),
  some: (test) => or(...items.map((item) => test(item))),
  count: () => constant(items.length),
  printed: () => (items.length === 0 ? constant([]) : tooIntricate()),
});

const either = (choice: Truth, a: List, b: List): List => ({
  is: 'list',
  maxItems: Math.max(a.maxItems, b.maxItems),
  every: (test) => branch(choice, a.every(test), b.every(test)),
  some: (test) => branch(choice, a.some(test), b.some(test)),
  count: () => when(choice, a.count(), b.count()),
  printed: (change) => when(choice, a.printed(change), b.printed(change)),
});

export const joined = (a: List, b: List, add: (x: Leaf, y: Leaf) => Value): List => ({
  is: 'list',
  maxItems: a.maxItems + b.maxItems,
  every: (test) => and(a.every(test), b.every(test)),
  some: (test) => or(a.some(test), b.some(test)),
  count: () => bindAll([a.count(), b.count()], add),
  printed: tooIntricate,
});

export const filtered = (list: List, keeps: (item: Value) => Truth): List => ({
  is: 'list',
  maxItems: list.maxItems,
  every: (test) => list.every((item) => branch(keeps(item), test(item), true)),
  some: (test) => list.some((item) => and(keeps(item).yes, test(item))),
  count: () => cannot('counts what a filter keeps'),
  printed: tooIntricate,
});

export const mapped = (list: List, change: (item: Value) => Value): List => ({
  is: 'list',
  maxItems: list.maxItems,
  every: (test) =>
    list.every((item) => {
      const changed = change(item);
      return and(defined(changed), test(changed));
    }),
  some: (test) => list.some((item) => test(change(item))),
  count: () => list.count(),
  printed: (further) => list.printed((item) => further(change(item))),
});

/** CEL's `all`. One item that is false makes it false, even if the test fails on others. */
export const all = (list: List, test: (item: Value) => Truth): Truth => ({
  yes: list.every((item) => test(item).yes),
  no: and(
    defined(list),
    list.some((item) => test(item).no),
  ),
});
