import { basename } from 'node:path';
import { manifestFiles, parseManifests, type Manifest } from '../../manifests/files.js';
import { parseDocuments } from '../../manifests/yaml.js';
import { isObject } from '../../runtime/json.js';
import { readText } from '../../runtime/text.js';

/** What policy libraries keep beside their policies, and is no Kubernetes object: tests.json, say. */
const TOOLING = /^(?:kustomization\.ya?ml|(?:tests?|patch)\.json)$/;

/** A file of cases for `scopegate test`, which may stand beside the policies that it tests. */
export const isTestFile = (file: string): boolean => /\.test\.(?:ya?ml|json)$/i.test(file);

/** Whether a file of a folder is one to pass over. A policy file may have the name of a test file too. */
export const isTooling = (name: string, read: () => string, file = name): boolean =>
  TOOLING.test(name) ||
  (isTestFile(name) && parseDocuments(read(), file).some(({ value }) => isObject(value) && !value.kind));

/** The objects in the policy files. A file that is named outright is always read. */
export function readPolicyFiles(paths: readonly string[]): Manifest[] {
  return manifestFiles(paths)
    .filter((file) => paths.includes(file) || !isTooling(basename(file), () => readText(file), file))
    .flatMap((file) => parseManifests(readText(file), file));
}
