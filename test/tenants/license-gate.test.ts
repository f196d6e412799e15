import { expect, test } from 'vitest';
import { installedVersion } from '../../src/tenants/license-gate.js';

test.each([
  ['{"resourceVersion":"4711"}', 4711],
  ['{"format":2,"resourceVersion":"4711"}', 4711],
  ['Namespaces that were in scope at resourceVersion 4711 are onboarded with no licence', 4711],
  ['Restored on 2030-01-01', undefined],
  ['{"resourceVersion":""}', undefined],
  ['4711', undefined],
  [undefined, undefined],
])('the Installed message %s gives %s', (message, version) => {
  expect(installedVersion(message)).toBe(version);
});
