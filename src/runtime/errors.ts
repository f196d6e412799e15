/** The user's own mistake, or their environment's. The message says it all, so it is shown with no stack. */
export class InputError extends Error {
  override name = 'InputError';
}

/** Users' code can throw anything, even what has no text. */
export function messageOf(error: unknown): string {
  try {
    return String(textOf(error));
  } catch {
    return 'a value that is not an error was thrown';
  }
}

function textOf(error: unknown): unknown {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  // JSON.parse quotes its input, which may have come from a Secret.
  if (error instanceof SyntaxError && error.message.endsWith('is not valid JSON'))
    return 'some text is not valid JSON';
  return error instanceof Error ? error.message : error;
}

const FILE_PROBLEMS: Record<string, string> = {
  ENOENT: 'no such file or folder',
  ENOTDIR: 'no such file or folder',
  EACCES: 'permission denied',
  EISDIR: 'is a folder, not a file',
  EROFS: 'the file system is read-only',
};

export function fileError(path: string, error: unknown): InputError {
  return new InputError(
    `${path}: ${FILE_PROBLEMS[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error)}`,
  );
}
