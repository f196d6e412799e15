import type { Hook, Release } from './releases.js';

const VARIES = /\.Release\.Revision|\b(?:rand[A-Z]\w*|uuidv4|now)\b/;
const OWN_NAME = /^metadata:.*\n(?:[ \t{#].*\n|\n){0,100}? {1,4}name:(.*)/m;

/** Whether the hook's template makes its name from the revision, the time or chance. A subchart's is not stored. */
function variesInTemplate({ path, kind }: Hook, { chart }: Release): boolean {
  const template = chart?.templates?.find(({ name }) => name === path.slice(path.indexOf('/') + 1));
  const text = Buffer.from(template?.data?.slice(0, 1 << 16) ?? '', 'base64').toString();
  const names = text
    .replaceAll('\r', '')
    .split(/^---/m)
    .filter((document) => document.includes(`kind: ${kind}`))
    .map((document) => OWN_NAME.exec(document)?.[1] ?? '');
  return names.length > 0 && names.every((it) => /\{\{/.test(it) && VARIES.test(it.slice(it.indexOf('{{'))));
}

/**
 * Why the next revision's hook will have another name, if that can be told. A release holds only the name that was
 * rendered, so this goes by the template, then by the revision before, and failing that by the name itself.
 */
export function whyNameChanges(
  hook: Hook,
  release: Release,
  revision: number,
  previous: Release | undefined,
): string | undefined {
  if (variesInTemplate(hook, release)) return 'its name changes with each revision';
  const earlier = previous?.hooks?.filter(({ path, kind }) => path === hook.path && kind === hook.kind) ?? [];
  if (earlier.some(({ name }) => name === hook.name)) return undefined;
  const current = new Set(release.hooks?.map(({ name }) => name));
  if (earlier.some(({ name }) => !current.has(name))) return 'its name changed with the last revision';
  return new RegExp(`[-.](?:r|rev)?0*${revision}$`).test(hook.name)
    ? "its name ends in the revision's number"
    : undefined;
}
