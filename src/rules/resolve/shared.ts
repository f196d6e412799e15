import { sharedFreshRead } from '../../kube/fresh-read.js';
import { TooLarge, type Charge } from '../../runtime/budget.js';
import type { Question, Sources } from './questions.js';

/** Each caller sets this much aside for a shared read, so the tenant's share also bounds how many it has under way. */
const SHARED_BYTES = 256 << 10;
const LIMITS = { budgetMs: 3000, concurrency: Infinity };

type Shared = { value: unknown; size: number } | undefined;

const readers = new WeakMap<Sources, (question: Question) => Promise<Shared>>();

/** Reads objects live. Equal questions share a small answer. A large one is read by each caller, as it is given room. */
export async function readObjects<T>(sources: Sources, question: Question<T>, charge: Charge): Promise<T> {
  const reader =
    readers.get(sources) ??
    sharedFreshRead(
      (it: Question) => readIfSmall(sources, it),
      LIMITS,
      ({ key }) => key,
    );
  readers.set(sources, reader);
  await charge(SHARED_BYTES);
  const shared = await reader(question);
  if (!shared) return question.ask(sources, { timeoutMs: LIMITS.budgetMs, charge });
  await charge(shared.size - SHARED_BYTES);
  return shared.value as T;
}

async function readIfSmall(sources: Sources, question: Question): Promise<Shared> {
  let size = 0;
  const charge: Charge = (bytes) => {
    if (size > SHARED_BYTES || (size += bytes) > SHARED_BYTES) throw new TooLarge();
    return undefined;
  };
  try {
    return { value: await question.ask(sources, { timeoutMs: LIMITS.budgetMs, charge }), size };
  } catch (error) {
    if (size > SHARED_BYTES) return undefined;
    throw error;
  }
}
