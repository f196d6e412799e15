import { work } from '../cel/cost.js';
import { canonicalDigest, getOwn, isObject } from '../runtime/json.js';
import { fieldOf, itemOf, type Schema } from '../schema/schema.js';

export type Key = string | number;

/** Fields that say which thing this is, and not what is wrong with it. */
const NAMES = new Set<Key>(['name', 'namespace', 'kind', 'apiVersion']);
const LONG_KEY = 64;

/** A part of the object, which may be missing. There is one Place for each path, so they compare by identity. */
export class Place {
  /** Its key was computed from values that no message may quote. */
  unquotable = false;
  private children: Map<Key, Place> | undefined;
  private readonly ids: string[] = [];
  private readonly digests: string[] = [];

  constructor(
    readonly value: unknown,
    readonly schema: Schema | undefined,
    readonly parent?: Place,
    readonly key: Key = '',
  ) {}

  child(key: Key): Place {
    let child = this.children?.get(key);
    if (child) return child;
    const { value, schema } = this;
    child =
      typeof key === 'number'
        ? new Place(Array.isArray(value) ? value[key] : undefined, schema && itemOf(schema), this, key)
        : new Place(
            isObject(value) ? getOwn(value, key) : undefined,
            schema && fieldOf(schema, key),
            this,
            key,
          );
    (this.children ??= new Map()).set(key, child);
    return child;
  }

  /** This place and those that hold it, innermost first. */
  get lineage(): Place[] {
    const lineage: Place[] = [this];
    for (let at = this.parent; at; at = at.parent) lineage.push(at);
    return lineage;
  }

  isWithin(other: Place): boolean {
    return this === other || this.parent?.isWithin(other) === true;
  }

  /** It ends before the first key that may not be quoted. */
  get path(): Key[] {
    const path: Key[] = [];
    for (const { parent, key, unquotable } of this.lineage)
      if (unquotable) path.length = 0;
      else if (parent) path.push(key);
    return path.reverse();
  }

  get isName(): boolean {
    return NAMES.has(this.key) || this.parent?.parent?.schema?.keys?.includes(String(this.key)) === true;
  }

  /** A volume has one source. Where it lacks the one that is asked for, the one that it has is what is wrong. */
  get rivals(): Place[] {
    const { parent, value } = this;
    if (!parent || value !== undefined) return [];
    if (parent.parent?.key !== 'volumes' || !isObject(parent.value)) return parent.rivals;
    const others = Object.keys(parent.value).map((key) => parent.child(key));
    work(others.length);
    return others.filter((it) => isObject(it.value));
  }

  /** The same in another version of the object, wherever its list items have moved. With `mask`, in another Pod too. */
  id(mask = false): string {
    const { parent, key, value } = this;
    if (!parent) return '';
    const text = mask ? masked : undefined;
    const own = (): string => {
      if (typeof key === 'string' || value === undefined) {
        const name = text?.(String(key)) ?? String(key);
        // A long key would be repeated in the id of all that it holds.
        return name.length > LONG_KEY ? canonicalDigest(name) : JSON.stringify(name);
      }
      // A list item is known by its merge keys, or else by its value.
      const keys = isObject(value) ? (parent.schema?.keys ?? []) : [];
      const values = keys.map((name) => this.child(name)).map((it) => it.value ?? it.schema?.default);
      return `#${keys.length > 0 ? canonicalDigest(values, { text }) : this.digest(mask)}`;
    };
    return (this.ids[Number(mask)] ??= `${parent.id(mask)}/${own()}`);
  }

  /** Empty if it is missing. */
  digest(mask = false): string {
    if (this.value === undefined) return '';
    return (this.digests[Number(mask)] ??= canonicalDigest(this.value, {
      spend: work,
      text: mask ? masked : undefined,
    }));
  }
}

/** An ordinal, a generated suffix or a hash after a dash, or a hash or uid alone. Kubernetes generates no vowels. */
const GENERATED =
  /(?<=-)(?:\d+|[bcdfghjklmnpqrstvwxz24-9]{5,10}|[\da-f]{8,})(?=$|-)|^(?=.*[a-z])(?:[bcdfghjklmnpqrstvwxz24-9]{8,10}|[\da-f]{8,})(?=$|-)/g;

export const masked = (text: string): string => (text.length <= 253 ? text.replace(GENERATED, '*') : text);

/**
 * Something that a result depends on.
 * - `value`: all of the place.
 * - `presence`: whether it is there. It counts whole, unless it only guards a read further in.
 * - `key`: the key of a map's entry. The entry is then judged by its presence, so it counts whole too.
 * - `identity`: only which place it is.
 * - `order`: which items a list has, and in what order.
 */
export interface Fact {
  readonly place: Place;
  readonly use: 'value' | 'presence' | 'key' | 'identity' | 'order';
}

/** The places that hold any of these. */
export function ancestorsOf(places: Iterable<Place>): Set<Place> {
  const ancestors = new Set<Place>();
  for (const place of places)
    for (let at = place.parent; at && !ancestors.has(at); at = at.parent) ancestors.add(at);
  return ancestors;
}
