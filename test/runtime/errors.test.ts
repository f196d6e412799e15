import { expect, test } from 'vitest';
import { messageOf } from '../../src/runtime/errors.js';

test('an error from JSON.parse does not pass on the text that it quotes', async () => {
  const error = await Promise.resolve('hunter2')
    .then(JSON.parse)
    .catch((thrown) => thrown);
  expect(error.message).toContain('hunter2');
  expect(messageOf(error)).toBe('some text is not valid JSON');
});
