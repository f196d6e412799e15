import { isDeepStrictEqual } from 'node:util';
import { getOwn, isObject, setOwn, type JsonObject } from '../../runtime/json.js';

export interface JsonPatch {
  op?: string;
  path?: string;
  from?: string;
  value?: unknown;
}

/** Each copy can double the object, and the API server takes no request above this. */
const MAX_COPIED_BYTES = 3 << 20;

export const keysOf = (pointer: string): string[] =>
  pointer
    .split('/')
    .slice(1)
    .map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));

/**
 * Applies a JSON Patch as the API server does, which is looser than RFC 6902: a negative index counts from the end,
 * a missing key reads as null and can be replaced, and a failed `test` calls the whole patch off without an error.
 */
export function applyJsonPatch(object: unknown, patch: readonly JsonPatch[]): unknown {
  const draft = new Draft(object);
  let copied = 0;
  for (const { op, path = '', from = '', value = null } of patch) {
    try {
      if (op === 'add') draft.add(path, value);
      else if (op === 'replace') draft.replace(path, value);
      else if (op === 'remove') draft.remove(path);
      else if (op === 'move') draft.add(path, draft.remove(from));
      else if (op === 'copy') {
        const text = JSON.stringify(draft.get(from));
        if ((copied += text.length) > MAX_COPIED_BYTES) throw new Error('the patch copies too much');
        draft.add(path, JSON.parse(text));
      } else if (op !== 'test') throw new Error('op must be add, remove, replace, move, copy or test');
      else if (!isDeepStrictEqual(path ? draft.get(path) : draft.root, value)) return object;
    } catch (error) {
      throw new Error(`JSON Patch: ${op} at "${path}": ${(error as Error).message}`, { cause: error });
    }
  }
  return draft.root;
}

function indexIn(length: number, key: string): number {
  const index = /^[-+]?\d+$/.test(key) ? Number(key) : NaN;
  if (index >= -length && index < length) return index < 0 ? index + length : index;
  throw new Error(`the list has no index "${key}"`);
}

type Parent = JsonObject | unknown[];

const childOf = (parent: Parent, key: string): unknown =>
  Array.isArray(parent) ? parent[indexIn(parent.length, key)] : getOwn(parent, key);

const put = (parent: Parent, key: string, value: unknown): void =>
  setOwn(parent, Array.isArray(parent) ? String(indexIn(parent.length, key)) : key, value);

/** Copies each list and mapping the first time that it is passed through, so the original is never edited. */
class Draft {
  private readonly own = new Set<unknown>();

  constructor(public root: unknown) {}

  get(pointer: string): unknown {
    return childOf(...this.find(pointer)) ?? null;
  }

  add(pointer: string, value: unknown): void {
    const [parent, key] = this.find(pointer);
    if (!Array.isArray(parent)) put(parent, key, value);
    else parent.splice(key === '-' ? parent.length : indexIn(parent.length + 1, key), 0, value);
  }

  replace(pointer: string, value: unknown): void {
    if (pointer === '' && isObject(value)) this.root = value;
    else put(...this.find(pointer), value);
  }

  remove(pointer: string): unknown {
    const [parent, key] = this.find(pointer);
    const value = childOf(parent, key);
    if (value === undefined) throw new Error(`there is no key "${key}"`);
    if (Array.isArray(parent)) parent.splice(indexIn(parent.length, key), 1);
    else delete parent[key];
    return value;
  }

  private find(pointer: string): [Parent, string] {
    const keys = keysOf(pointer);
    const last = keys.pop();
    if (last === undefined) throw new Error('a path must start with "/"');
    let parent = (this.root = this.editable(this.root, ''));
    for (const key of keys) {
      const child = this.editable(childOf(parent, key), key);
      put(parent, key, child);
      parent = child;
    }
    return [parent, last];
  }

  private editable(node: unknown, key: string): Parent {
    if (typeof node !== 'object' || node === null)
      throw new Error(`there is no list or mapping "${key}"; add it first`);
    if (this.own.has(node)) return node as Parent;
    const copy = Array.isArray(node) ? [...(node as unknown[])] : { ...node };
    this.own.add(copy);
    return copy;
  }
}
