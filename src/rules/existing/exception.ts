import { RE2JS } from 're2js';
import { z } from 'zod';
import { isDnsLabel } from '../../kube/names.js';
import { requirementsOf, selectorSchema, type Requirement } from '../../kube/selector.js';
import type { Source } from '../../manifests/source.js';
import { suggest } from '../../runtime/field-errors.js';
import { digestOf } from '../../runtime/json.js';
import type { Condition } from '../context.js';
import { commonSpec, documentSchema, Expressions } from '../expressions.js';
import type { Rule } from '../rule.js';

const object = z.strictObject({
  kind: z.string().regex(/^[A-Z][A-Za-z0-9]*$/, 'must be a kind, such as "Deployment"'),
  name: z.string().regex(/^[^*]+$/, 'must be the whole name of one object'),
});

const schema = documentSchema(
  z
    .strictObject({
      rules: z.array(z.string().min(1)).min(1),
      namespace: z.string().refine(isDnsLabel, 'must be the name of one namespace').optional(),
      namespaceSelector: selectorSchema.optional(),
      objects: z.array(object).min(1, 'name an object, or leave this out for the whole namespace').optional(),
      matchConditions: commonSpec.shape.matchConditions,
      images: z
        .array(z.string().min(1))
        .min(1, 'name an image, or leave this out for every offence')
        .optional(),
      expires: z.iso.datetime({ offset: true, error: 'must be a time such as "2027-01-15T00:00:00Z"' }),
      reason: z.string().regex(/\S/, 'must not be empty'),
    })
    .refine(({ namespace, namespaceSelector }) => !namespace !== !namespaceSelector, {
      path: ['namespace'],
      message: 'give exactly one of namespace and namespaceSelector',
    }),
);

/** An administrator's dated decision that some rules do not hold for some objects. All that is given must hold. */
export interface RuleException {
  readonly name: string;
  readonly digest: string;
  readonly rules: readonly string[];
  readonly namespace?: string | undefined;
  readonly namespaceSelector?: readonly Requirement[] | undefined;
  /** These, and all that their controllers make. */
  readonly objects?: readonly { kind: string; name: string }[] | undefined;
  readonly conditions: readonly Condition[];
  /** Only the offences in a container with such an image. */
  readonly images?: readonly RE2JS[] | undefined;
  /** Milliseconds since 1970. From then on it does nothing. */
  readonly expires: number;
  readonly source: Source;
}

export function ruleException(source: Source): RuleException {
  const { metadata, spec } = source.parse(schema);
  const { namespaceSelector, matchConditions, images, expires } = spec;
  return {
    ...spec,
    name: metadata.name,
    digest: digestOf(spec),
    namespaceSelector: namespaceSelector && requirementsOf(namespaceSelector),
    conditions: new Expressions(source, { matchConditions, variables: [] }).conditions,
    images: images?.map((text) => RE2JS.compile(text.split('*').map(RE2JS.quote).join('.*'))),
    expires: Date.parse(expires),
    source,
  };
}

const isExceptable = ({ traits }: Rule): boolean => traits.exceptable;

/** For each name in an exception that lifts nothing. */
export function idleExceptions(exceptions: readonly RuleException[], rules: readonly Rule[]): string[] {
  const names = [...new Set(rules.filter(isExceptable).map(({ name }) => name))];
  return exceptions.flatMap(({ name, rules: named, source }) =>
    named.flatMap((wanted, index) => {
      const meant = rules.filter((rule) => rule.name === wanted || rule.binding === wanted);
      if (meant.some(isExceptable)) return [];
      const hint = names.length > 0 ? `; ${suggest(wanted, names)}` : '';
      const cause =
        meant.length > 0
          ? 'but no exception lifts a licence rule or a mutation'
          : `which is not loaded${hint}`;
      return `${source.place(['spec', 'rules', index])}: exception "${name}" names the rule ${JSON.stringify(wanted)}, ${cause}`;
    }),
  );
}
