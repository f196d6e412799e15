function distance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(Math.min((row[j] ?? 0) + Number(a[i] !== b[j]), (row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1));
    }
    row = next;
  }
  return row[b.length] ?? 0;
}

/** The message for a name that is not among `known`, with the nearest one if it looks like a slip. */
export function unknown(what: string, name: string, known: Iterable<string>, otherwise = ''): string {
  let advice = otherwise;
  let best = Math.min(3, name.length / 2);
  for (const candidate of known) {
    const edits = distance(name.toLowerCase(), candidate.toLowerCase());
    if (edits < best) [best, advice] = [edits, `did you mean "${candidate}"?`];
  }
  return `unknown ${what} "${name}"${advice && `; ${advice}`}`;
}
