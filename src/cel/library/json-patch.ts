import { scanCost } from '../cost.js';
import { overload } from './overload.js';

export const jsonPatch = [
  overload(
    'jsonpatch.escapeKey(string): string',
    (key: string) => key.replaceAll('~', '~0').replaceAll('/', '~1'),
    scanCost,
  ),
];
