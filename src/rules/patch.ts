import { isDeepStrictEqual } from 'node:util';
import { getOwn, isObject } from '../runtime/json.js';
import type { AdmissionRequest } from './request.js';

export type PatchOperation =
  { op: 'add' | 'replace'; path: string; value: unknown } | { op: 'remove'; path: string };

/**
 * The RFC 6902 patch from one JSON value to another. JSON.parse rounds integers above 2^53, so it
 * never rewrites a subtree that exists: what it does not touch stays exact on the API server.
 */
export function diff(before: unknown, after: unknown, path = ''): PatchOperation[] {
  if (before === after) return [];
  if (Array.isArray(before) && Array.isArray(after)) return diffLists(before, after, path);
  if (!isObject(before) || !isObject(after)) return [{ op: 'replace', path, value: exact(after, path) }];
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].flatMap((key): PatchOperation[] => {
    const [old, value] = [getOwn(before, key), getOwn(after, key)];
    if (old === value) return [];
    const at = `${path}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
    if (value === undefined) return [{ op: 'remove', path: at }];
    return old === undefined ? [{ op: 'add', path: at, value: exact(value, at) }] : diff(old, value, at);
  });
}

const nameOf = (item: unknown): unknown => (isObject(item) ? item.name : undefined);

/** Kubernetes lists are mostly keyed by name, so an edited container is still the same container. */
const sameItem = (a: unknown, b: unknown): boolean =>
  typeof nameOf(a) === 'string' ? nameOf(a) === nameOf(b) : isDeepStrictEqual(a, b);

function diffLists(before: unknown[], after: unknown[], path: string): PatchOperation[] {
  const patch: PatchOperation[] = [];
  for (let i = 0, j = 0; i < before.length || j < after.length;) {
    const surplus = after.length - j - (before.length - i);
    const at = `${path}/${j}`;
    const paired = i < before.length && j < after.length && (surplus === 0 || sameItem(before[i], after[j]));
    if (paired) {
      for (const operation of diff(before[i++], after[j++], at)) patch.push(operation);
    } else if (surplus > 0) {
      patch.push({ op: 'add', path: at, value: exact(after[j++], at) });
    } else {
      patch.push({ op: 'remove', path: at });
      i++;
    }
  }
  return patch;
}

function exact(value: unknown, path: string): unknown {
  JSON.stringify(value, (_, item: unknown) => {
    const rounded =
      typeof item === 'number' && Math.abs(item) > Number.MAX_SAFE_INTEGER && Math.abs(item) <= 2 ** 63;
    if (rounded)
      throw new Error(`${path} would be written with an integer above 2^53, which may have been rounded`);
    return item;
  });
  return value;
}

const at = (root: unknown, keys: string[]): unknown =>
  keys.reduce((node, key) => getOwn((node as Record<string, unknown> | undefined) ?? undefined, key), root);

/**
 * Leaves out what the API server would refuse. A Pod or Job that predates a rule cannot take its
 * defaults, and the attempt would block every later update, even of a label.
 */
export function withoutImmutable(patch: PatchOperation[], request: AdmissionRequest): PatchOperation[] {
  const { operation, resource, subResource, object, oldObject } = request;
  if (operation !== 'UPDATE') return patch;
  if (resource.group === 'batch' && resource.resource === 'jobs') {
    return patch.filter(({ path }) => !/^\/spec\/template(?:\/|$)/.test(path));
  }
  if (resource.group !== '' || resource.resource !== 'pods') return patch;
  return patch.filter(({ path }) => {
    const keys = path.split('/').slice(1);
    if (keys[0] !== 'spec') return true;
    if (subResource === 'ephemeralcontainers') {
      return (
        keys[1] === 'ephemeralContainers' && keys.length > 3 && at(oldObject, keys.slice(0, 3)) === undefined
      );
    }
    return keys.length === 4 && keys[3] === 'image' && at(object, keys) !== at(oldObject, keys);
  });
}
