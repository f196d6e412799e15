import { digestOf } from '../../runtime/json.js';
import type { KubeObject } from '../../runtime/object.js';
import { sizeOf } from '../../runtime/size.js';
import type { Question } from './questions.js';

const MAX_REMEMBERED_BYTES = 2 << 20;

/** A question that a verdict asked, and the version of the answer. A read that failed has none. */
export interface Read {
  readonly question: Question;
  readonly version: string | undefined;
}

/** Equal for equal answers. For a question that a watch can answer, it takes only what such a watch has. */
export function versionOf({ watched }: Question, answer: unknown): string {
  if (!watched) return digestOf([answer]);
  const objects = [answer ?? []].flat() as KubeObject[];
  return digestOf(objects.map(({ metadata }) => `${metadata.uid} ${metadata.resourceVersion}`).sort());
}

/** Notes what verdicts read, one verdict after another. They share small answers, for as long as there is room. */
export class ReadRecord {
  private reads = new Set<Read>();
  private remembered = new Map<string, { read: Read; answer: Promise<unknown> }>();
  private bytes = 0;

  /** What was read since the last call. */
  take(): Read[] {
    const { reads } = this;
    this.reads = new Set();
    return [...reads];
  }

  recall<T>(question: Question<T>, ask: () => Promise<T>): Promise<T> {
    const known = this.remembered.get(question.key);
    if (!known) return this.note(question, ask(), true);
    this.reads.add(known.read);
    return known.answer as Promise<T>;
  }

  async note<T>(question: Question<T>, answer: Promise<T>, remember = false): Promise<T> {
    // It counts as failed until it is answered, since the verdict may not wait for it.
    const read = { question, version: undefined as string | undefined };
    this.reads.add(read);
    let size = question.key.length;
    try {
      const value = await answer;
      read.version = versionOf(question, value);
      size += sizeOf(value);
      return value;
    } finally {
      if (remember && size <= MAX_REMEMBERED_BYTES) {
        if (this.bytes + size > MAX_REMEMBERED_BYTES) [this.bytes, this.remembered] = [0, new Map()];
        this.bytes += size;
        this.remembered.set(question.key, { read, answer });
      }
    }
  }
}
