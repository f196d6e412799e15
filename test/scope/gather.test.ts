import { expect, test } from 'vitest';
import { CONFIG_MAPS } from '../../src/kube/resources.js';
import { gather } from '../../src/scope/gather.js';

const BUDGET = 4 << 20;
const item = { metadata: {}, data: 'x'.repeat(1e6) };

async function* megabytes(count, end?) {
  for (let index = 0; index < count; index++) yield item;
  await end?.();
}
const list = (items, keep = true) => gather(CONFIG_MAPS, items, async () => keep, BUDGET);

test('an endless list fails with the way out, and gives its room back', async () => {
  await expect(list(megabytes(Infinity))).rejects.toThrow(/configmaps is too large.*namespace or a selector/);
  expect(await list(megabytes(4))).toHaveLength(4);
});

test('what is out of scope takes no room', async () => {
  expect(await list(megabytes(50), false)).toEqual([]);
});

test('lists share the room, but a small one always fits', async () => {
  const meanwhile = async () => {
    expect(await list(megabytes(1))).toHaveLength(1);
    await expect(list(megabytes(2))).rejects.toThrow(/too large/);
  };
  expect(await list(megabytes(4, meanwhile))).toHaveLength(4);
});
