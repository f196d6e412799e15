import { expect, test } from 'vitest';
import { Announcer } from '../../src/audit/events.js';

const SHOP = { metadata: { name: 'shop' } };
const found = (name: string, rule = 'r') => ({
  rule,
  action: 'Deny',
  message: 'bad',
  object: { apiVersion: 'v1', kind: 'Pod', namespace: 'shop', name },
});

function listening() {
  const told: string[] = [];
  const record = async (about, { message }) => void told.push(`${about.metadata.name} ${message}`);
  return { told, announcer: new Announcer(record, () => undefined) };
}

test("an object's new violations make one Event, and none is told twice", async () => {
  const { told, announcer } = listening();
  for (const rules of ['ab', 'ab', 'abc']) {
    await announcer.update(
      SHOP,
      [...rules].map((rule) => found('web', rule)),
      [],
    );
    expect(await announcer.tell()).toBe(false);
  }
  expect(told).toEqual(['web [a] bad; [b] bad', 'web [c] bad']);
});

test('a backlog is told in turns, after what is newer, and without what was mended meanwhile', async () => {
  const { told, announcer } = listening();
  const many = Array.from({ length: 200 }, (_, index) => found(`p${index}`));
  await announcer.update(SHOP, many, []);
  expect(await announcer.tell()).toBe(true);
  expect(told).toHaveLength(50);

  await announcer.update(SHOP, [...many.slice(0, 120), found('late')], []);
  while (await announcer.tell());
  expect(told[50]).toBe('late [r] bad');
  expect(told.toSpliced(50, 1)).toEqual(many.slice(0, 120).map(({ object }) => `${object.name} [r] bad`));
});
