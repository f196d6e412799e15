import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

/** A path in this package. It is found by the package's name, since the image's bundle lays the modules out anew. */
export const inPackage = (...parts: string[]): string =>
  join(dirname(createRequire(import.meta.url).resolve('scopegate/package.json')), ...parts);
