import { parseManifests } from '../manifests/files.js';
import { isTooling } from '../rules/loading/library-files.js';
import { problemsIn, type PolicySource } from '../rules/loading/link.js';
import { compileSource, type CompileOptions } from '../rules/loading/policy-files.js';
import { InputError, messageOf } from '../runtime/errors.js';
import { decodeText } from '../runtime/text.js';
import { contentDigest, type Files, type LiveSource } from './sources.js';

/** Every message about a source starts with this, and goes on with the key and the line. */
export const placeOf = (name: string): string => `ConfigMap ${name}: `;

/** Compiles each key of a source once, for as long as it stays in use. */
export class Compiler {
  compilations = 0;
  private used = new Map<string, PolicySource | InputError>();
  private earlier = new Map<string, PolicySource | InputError>();

  constructor(private readonly options: CompileOptions) {}

  /** Throws one error that lists every bad document. */
  compile({ name, fromChart }: LiveSource, files: Files): PolicySource[] {
    const compiled: PolicySource[] = [];
    const problems = problemsIn(files, ([key, content]) => {
      const file = placeOf(name) + key;
      // `--from-file` takes a whole folder.
      if (!fromChart && (/\.md$/i.test(key) || isTooling(key, () => decodeText(content, file), file))) return;
      const id = `${file} ${contentDigest(content)}`;
      const result = this.used.get(id) ?? this.earlier.get(id) ?? this.compileFile(file, content);
      this.used.set(id, result);
      if (result instanceof InputError) throw result;
      compiled.push(result);
    });
    if (problems.length > 0) throw new InputError(problems.join('\n'));
    return compiled;
  }

  /** Forgets what has not been asked for since the last call. */
  sweep(): void {
    [this.earlier, this.used] = [this.used, new Map()];
  }

  private compileFile(file: string, content: Buffer): PolicySource | InputError {
    this.compilations++;
    try {
      return compileSource(parseManifests(decodeText(content, file), file), this.options);
    } catch (error) {
      // Whatever a stored text does to the parser, it must not stop a replica.
      return error instanceof InputError ? error : new InputError(`${file}: ${messageOf(error)}`);
    }
  }
}
