/** Why something cannot be screened. The message completes the sentence "the rule …". */
class Obstacle extends Error {}

export function cannot(why: string): never {
  throw new Obstacle(why);
}

/** Gives what `work` gives, or false if it meets an obstacle. False means "send the write", so it is always safe. */
export type Try = <T>(work: () => T) => T | false;

export const noting =
  (note: (why: string) => void): Try =>
  (work) => {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof Obstacle || error instanceof RangeError)) throw error;
      note(error instanceof Obstacle ? error.message : 'is nested too deeply');
      return false;
    }
  };
