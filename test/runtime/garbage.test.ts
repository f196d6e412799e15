import { expect, test } from 'vitest';
import { discard, makeRoom } from '../../src/runtime/garbage.js';

test('a discarded object is collected even if it has reached the old generation', async () => {
  const held = [{}];
  const weak = new WeakRef(held[0]!);
  for (let round = 0; round < 2; round++) await discard(Infinity);
  expect(weak.deref()).toBeDefined();
  held.pop();
  await discard(Infinity);
  expect(weak.deref()).toBeUndefined();
});

test('what one stream parsed is collected before another parses, with no turn between', async () => {
  const held = [{}];
  const weak = new WeakRef(held[0]!);
  await discard(Infinity);
  makeRoom(20 << 20);
  held.pop();
  makeRoom(20 << 20);
  expect(weak.deref()).toBeUndefined();
});
