/**
 * The bytes of heap that V8 spends on each piece of parsed JSON, beyond the characters of its strings. Three megabytes
 * of `{}` parse to over sixty, so the length of a text says little.
 */
export const COST = { map: 56, list: 32, member: 8, key: 32, text: 24, slot: 12 } as const;

/** No JSON text parses to more than this many times its length. */
export const MAX_GROWTH = 48;
/** Ordinary objects parse to less than this many times theirs. */
export const ORDINARY_GROWTH = 8;

/** A key that is a number below this is an index to V8, so a copy of `{"999":0}` has a thousand slots and takes 12 KB. */
export const MAX_SLOTS = 4096;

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
      let slots = 0;
      for (const [key, item] of Object.entries(node)) {
        size += COST.member + COST.key + key.length;
        if (/^\d+$/.test(key) && Number(key) < MAX_SLOTS) slots = Math.max(slots, Number(key));
        pending.push(item);
      }
      size += COST.map + COST.slot * slots;
    }
  }
  return size;
}
