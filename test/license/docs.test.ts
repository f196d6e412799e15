import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parsePublicKeys } from '../../src/license/keys.js';
import { verifyToken } from '../../src/license/token.js';

const page = readFileSync(new URL('../../docs/reference/token.md', import.meta.url), 'utf8');
const block = (language) => page.split(`\`\`\`${language}\n`)[1].split('```')[0];

test("the manual's test vector verifies, with the claims that it gives", async () => {
  const keys = parsePublicKeys(block('pem'), 'token.md');
  expect(await verifyToken(Buffer.from(block('jws')), keys, 'acme-db')).toEqual({
    claims: JSON.parse(block('json')),
  });
});
