/** Why something cannot be screened. The message completes the sentence "the rule …". */
class Unsupported extends Error {}

export function cannot(why: string): never {
  throw new Unsupported(why);
}

/** Returns what `work` does, or false if it calls `cannot`. False means "send the write", so it is always safe. */
export type OrFalse = <T>(work: () => T) => T | false;

export const catchingUnsupported =
  (note: (why: string) => void): OrFalse =>
  (work) => {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof Unsupported || error instanceof RangeError)) throw error;
      note(error instanceof Unsupported ? error.message : 'is nested too deeply');
      return false;
    }
  };
