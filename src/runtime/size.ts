/**
 * The bytes of heap that V8 spends on each piece of parsed JSON, beyond the characters of its strings. Three megabytes
 * of `{}` parse to over sixty, so the length of a text says little.
 */
export const COST = { map: 56, list: 32, member: 8, key: 32, text: 24 } as const;

/** About how much heap a JSON value takes. Every budget for memory counts in this measure. */
export function sizeOf(value: unknown): number {
  let size = 0;
  for (const pending = [value]; pending.length > 0;) {
    const node = pending.pop();
    if (typeof node === 'string') size += COST.text + node.length;
    else if (Array.isArray(node)) {
      size += COST.list + COST.member * node.length;
      for (const item of node) pending.push(item);
    } else if (typeof node === 'object' && node !== null) {
      size += COST.map;
      for (const [key, item] of Object.entries(node)) {
        size += COST.member + COST.key + key.length;
        pending.push(item);
      }
    }
  }
  return size;
}
