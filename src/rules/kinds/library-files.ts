import { basename } from 'node:path';
import { manifestFiles, parseManifests, type Manifest } from '../../manifests/files.js';
import { readText } from '../../runtime/text.js';

/** What policy libraries keep beside their policies, and is no Kubernetes object: tests.json, say. */
const TOOLING = /^(?:kustomization\.ya?ml|(?:tests?|patch)\.json)$/;

/** The objects in the policy files. A file that is named outright is always read. */
export function readPolicyFiles(paths: readonly string[]): Manifest[] {
  return manifestFiles(paths)
    .filter((file) => paths.includes(file) || !TOOLING.test(basename(file)))
    .flatMap((file) => parseManifests(readText(file), file));
}
