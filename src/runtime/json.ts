import { createHash, hash, type Hash } from 'node:crypto';
import type { ZodType } from 'zod';

export type JsonObject = Record<string, unknown>;

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** `constructor` and `__proto__` are legal keys in Kubernetes objects, so users' keys never reach the prototype. */
export function getOwn<T>(object: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return object && Object.hasOwn(object, key) ? object[key] : undefined;
}

export function setOwn(object: object, key: string, value: unknown): void {
  Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Whether both hold the very same items, in the same order. */
export const sameItems = (a: readonly unknown[], b: readonly unknown[] | undefined): boolean =>
  a.length === b?.length && a.every((item, at) => item === b[at]);

export const digestOf = (value: unknown): string => hash('sha256', JSON.stringify(value)).slice(0, 16);

/** For stored text that anyone may have edited. Undefined if it is not JSON, or does not fit the schema. */
export function parseJson<T>(text: string, schema: ZodType<T>): T | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** Equal for equal JSON values, whatever the order of their keys. No depth overflows the stack. */
export function canonicalDigest(
  value: unknown,
  {
    spend,
    text: asText,
  }: { spend?: (units: number) => void; text?: ((text: string) => string) | undefined } = {},
): string {
  let long: Hash | undefined;
  let text = '';
  for (const pending = [value]; pending.length > 0;) {
    const node = pending.pop();
    if (Array.isArray(node)) {
      text += `[${node.length},`;
      for (const item of node) pending.push(item);
    } else if (isObject(node)) {
      const keys = Object.keys(node)
        .filter((key) => node[key] !== undefined)
        .sort();
      text += `{${JSON.stringify(keys)}`;
      for (const key of keys) pending.push(node[key]);
    } else text += `${JSON.stringify(asText && typeof node === 'string' ? asText(node) : node)},`;
    if (text.length < 4096) continue;
    spend?.(text.length);
    (long ??= createHash('sha256')).update(text);
    text = '';
  }
  spend?.(text.length);
  return (long?.update(text).digest('base64url') ?? hash('sha256', text, 'base64url')).slice(0, 22);
}

/** A deep copy of parsed JSON. Several times faster than structuredClone, and no depth overflows the stack. */
export function copyJson<T>(value: T): T {
  const root = { value };
  const pending: JsonObject[] = [root];
  for (let node = pending.pop(); node; node = pending.pop()) {
    for (const key of Object.keys(node)) {
      const child = node[key];
      if (typeof child !== 'object' || child === null) continue;
      pending.push((node[key] = Array.isArray(child) ? child.slice() : { ...child }) as JsonObject);
    }
  }
  return root.value;
}
