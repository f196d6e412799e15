import { basename } from 'node:path';
import { manifestFiles, parseManifests, type Manifest } from '../../manifests/files.js';
import { parseDocuments } from '../../manifests/yaml.js';
import { isObject } from '../../runtime/json.js';
import { readText } from '../../runtime/text.js';

/** What policy libraries keep beside their policies, and is no Kubernetes object: tests.json, say. */
const TOOLING = /^(?:kustomization\.ya?ml|(?:tests?|patch)\.json)$/;

/** A file of cases for `scopegate test`, which may stand beside the policies that it tests. */
export const isTestFile = (file: string): boolean => /\.test\.(?:ya?ml|json)$/i.test(file);

/** A policy file may have such a name too. */
const holdsCases = (file: string): boolean =>
  isTestFile(file) &&
  parseDocuments(readText(file), file).some(({ value }) => isObject(value) && !value.kind);

/** The objects in the policy files. A file that is named outright is always read. */
export function readPolicyFiles(paths: readonly string[]): Manifest[] {
  return manifestFiles(paths)
    .filter((file) => paths.includes(file) || !(TOOLING.test(basename(file)) || holdsCases(file)))
    .flatMap((file) => parseManifests(readText(file), file));
}
