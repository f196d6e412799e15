import { toManifests } from '../manifests/files.js';
import { parsing } from '../manifests/yaml.js';
import { isTooling } from '../rules/loading/library-files.js';
import type { PolicySource } from '../rules/loading/link.js';
import { compiling, type CompileOptions } from '../rules/loading/policy-files.js';
import { InputError, messageOf } from '../runtime/errors.js';
import { inSlices, mapping, type Steps } from '../runtime/steps.js';
import { decodeText } from '../runtime/text.js';
import { contentDigest, type Files, type LiveSource } from './sources.js';

/** Every message about a source starts with this, and goes on with the key and the line. */
export const placeOf = (name: string): string => `ConfigMap ${name}: `;

/** Compiles each key of a source once, for as long as it stays in use. */
export class Compiler {
  compilations = 0;
  private used = new Map<string, PolicySource | InputError>();
  private earlier = new Map<string, PolicySource | InputError>();
  private lastRun: Promise<unknown> = Promise.resolve();

  constructor(private readonly options: CompileOptions) {}

  /** Throws one error that lists every bad document. */
  *compile(source: LiveSource, files: Files): Steps<PolicySource[]> {
    const results = yield* this.compiling(source, files);
    const problems = results.flatMap((it) => (it instanceof InputError ? it.message : []));
    if (problems.length > 0) throw new InputError([...new Set(problems)].join('\n'));
    return results as PolicySource[];
  }

  /** Compiles ahead of a `run`, so that a large text holds up no other run. */
  async prepare(sources: readonly LiveSource[]): Promise<void> {
    for (const source of sources) await inSlices(this.compiling(source, source.files ?? []));
  }

  /** Runs work that asks for all that is in use, between reviews, and then forgets the rest. So runs must not overlap. */
  run<T>(steps: Steps<T>): Promise<T> {
    const result = this.lastRun.then(async () => {
      const value = await inSlices(steps);
      [this.earlier, this.used] = [this.used, new Map()];
      return value;
    });
    this.lastRun = result.catch(() => {});
    return result;
  }

  private *compiling({ name, fromChart }: LiveSource, files: Files): Steps<(PolicySource | InputError)[]> {
    const results = [];
    for (const [key, content] of files) {
      const file = placeOf(name) + key;
      const text = (): string => decodeText(content, file);
      const id = `${file} ${contentDigest(content)}`;
      let result = this.used.get(id) ?? this.earlier.get(id);
      try {
        // `--from-file` takes a whole folder.
        if (!fromChart && (/\.md$/i.test(key) || isTooling(key, text, file))) continue;
        if (!result) {
          this.compilations++;
          const manifests = yield* mapping(yield* parsing(text(), file), (it) => toManifests(it));
          result = yield* compiling(manifests.flat(), this.options);
        }
      } catch (error) {
        // Whatever a stored text does to the parser, it must not stop a replica.
        result = error instanceof InputError ? error : new InputError(`${file}: ${messageOf(error)}`);
      }
      this.used.set(id, result);
      results.push(result);
    }
    return results;
  }
}
