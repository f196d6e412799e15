import { setTimeout as sleep } from 'node:timers/promises';

/** Retries until `check` neither throws nor returns false, and returns its result. */
export async function eventually<T>(check: () => T | Promise<T>, timeoutMs = 30_000): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (let pause = 20; ; pause = Math.min(pause * 1.5, 250)) {
    try {
      const result = await check();
      if (result === false) throw new Error(`never became true: ${check.toString()}`);
      return result;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(pause);
  }
}
