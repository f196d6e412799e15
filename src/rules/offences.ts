import { CelError, isOfSecrets } from '../cel/index.js';
import { isSecret, redactField } from '../kube/redact.js';
import { parseField } from '../offences/fields.js';
import { offencesAt, offencesOf, type Setting } from '../offences/offences.js';
import { inTurn } from '../runtime/budget.js';
import { within } from '../runtime/clock.js';
import { builtInSchemas } from '../schema/offline.js';
import type { Schema } from '../schema/schema.js';
import type { Context } from './context.js';
import { schemaOf } from './resolve/questions.js';
import type { Step } from './rule.js';
import type { Verdict } from './verdict.js';

const BYTES_PER_OFFENCE = 256;
/** A review that waited for room for so few would hold all its other memory meanwhile. */
const FREE_OFFENCES = 16;
const SCHEMA_PATIENCE_MS = 1000;

/** An error counts if the object causes it, as a missing label does. */
export const hasOffences = ({ kind, program }: Step, { outcome, error, fields }: Verdict): boolean =>
  fields !== undefined ||
  (kind === 'validation' && program !== undefined && (outcome === 'fail' || error instanceof CelError));

/** The verdicts of one step, with the offences of each that has any. */
export async function withOffences(
  step: Step,
  verdicts: readonly Verdict[],
  context: Context,
): Promise<Verdict[]> {
  const { request, resolver } = context;
  const setting = await settingOf(step, context);
  const fields = verdicts.map((it) => (it.fields ?? []).map(parseField));
  const found = await inTurn(resolver.pause, () =>
    step.program
      ? verdicts.map(({ target }) => step.program && offencesOf(step.program, setting, target))
      : offencesAt(fields, setting),
  );
  const count = found.flat().length;
  if (count > FREE_OFFENCES) await resolver.charge(count * BYTES_PER_OFFENCE);
  return verdicts.map((verdict, index) => ({
    ...verdict,
    offences: found[index]?.map((it) => ({ ...it, field: redactField(request.resource, it.field) })),
  }));
}

/** What a step's expression is taken apart in. */
export async function settingOf(step: Step, context: Context): Promise<Setting> {
  const { param } = context;
  return {
    activation: context.explaining,
    schema: await schemaFor(context),
    fieldsOnly: context.resolver.fieldsOnly,
    secretParams: isSecret(param ?? {}) || step.program?.lookups.some(isOfSecrets) === true,
  };
}

/** Without one, list items are known by their values, which tolerates less. A built-in kind's takes no read. */
async function schemaFor({ request, resolver, timeLeftMs }: Context): Promise<Schema | undefined> {
  const { resource, subResource, kind } = request;
  const builtIn = await builtInSchemas(kind.group, kind.version);
  if (builtIn.length > 0) return builtIn.find((it) => it.kind === kind.kind)?.schema;
  const patienceMs = Math.min(SCHEMA_PATIENCE_MS, timeLeftMs / 2);
  return within(patienceMs, resolver.ask(schemaOf(resource, subResource))).catch(() => undefined);
}
