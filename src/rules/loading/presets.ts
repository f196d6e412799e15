import { readManifests, type Manifest } from '../../manifests/files.js';
import { inPackage } from '../../runtime/package.js';
import type { Action } from '../verdict.js';

/** Each level adds to those before it. */
const LEVELS = ['pod-security-baseline', 'pod-security-restricted'] as const;
const STRICTEST_FIRST: readonly Action[] = ['Deny', 'Warn', 'Audit'];

export type Presets = { readonly [level in (typeof LEVELS)[number]]?: Action | undefined };

/** The policy files of the chosen presets. A control that two of them hold is loaded once, with the stricter action. */
export function readPresets(chosen: Presets): Manifest[] {
  return LEVELS.flatMap((level, index) => {
    const asked = LEVELS.slice(index).map((name) => chosen[name]);
    const action = STRICTEST_FIRST.find((it) => asked.includes(it));
    if (!action) return [];
    const manifests = readManifests([inPackage('presets', `${level}.yaml`)]);
    for (const { object } of manifests) {
      if (object.kind.endsWith('Binding'))
        Object.assign(object.spec as object, { validationActions: [action] });
    }
    return manifests;
  });
}
