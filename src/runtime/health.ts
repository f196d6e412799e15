/** What one part of a replica has to say. A problem makes `status` exit 1, and raises an alert; a note is only shown. */
export interface Diagnosis {
  problems?: readonly string[] | undefined;
  notes?: readonly string[] | undefined;
}

/** The report travels in an annotation that is written every few seconds. */
const MAX_LINES = 10;
const MAX_LENGTH = 500;

/** Asks each part how it is, when somebody wants to know. */
export class Health {
  private readonly parts = new Map<string, () => Diagnosis>();

  /** `part` becomes a metric's label. The part is forgotten when `signal` aborts. */
  add(part: string, diagnose: () => Diagnosis, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.parts.set(part, diagnose);
    signal.addEventListener('abort', () => this.parts.delete(part), { once: true });
  }

  problemCounts(): Record<string, number> {
    return Object.fromEntries(
      [...this.parts].map(([part, diagnose]) => [part, diagnose().problems?.length ?? 0]),
    );
  }

  report(): { problems: string[]; notes: string[] } {
    const all = [...this.parts.values()].map((diagnose) => diagnose());
    return {
      problems: all.flatMap(({ problems = [] }) => abridge(problems)),
      notes: all.flatMap(({ notes = [] }) => abridge(notes)),
    };
  }
}

export function abridge(lines: readonly string[], maxLines = MAX_LINES, maxLength = MAX_LENGTH): string[] {
  const shown = lines
    .slice(0, maxLines)
    .map((line) => (line.length > maxLength ? `${line.slice(0, maxLength)}…` : line));
  return lines.length > maxLines ? [...shown, `and ${lines.length - maxLines} more like these`] : shown;
}
