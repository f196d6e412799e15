import type { z } from 'zod';
import { guessResource, splitApiVersion, type Kind } from '../../kube/resources.js';
import { requirementsOf, selectorSchema, type LabelSelector, type Requirement } from '../../kube/selector.js';
import type { License } from '../../license/license.js';
import { parseField } from '../../offences/fields.js';
import { AccessUnknownError } from '../../runtime/access.js';
import { pathText } from '../../runtime/field-errors.js';
import { copyJson, setOwn } from '../../runtime/json.js';
import type { KubeObject } from '../../runtime/object.js';
import type { ScopedReader } from '../../scope/reader.js';
import type { Finding } from '../enforce.js';
import type { AdmissionRequest, Operation } from '../request.js';
import type { FailurePolicy, Phase } from '../rule.js';
import type { Action } from '../verdict.js';
import { bodies, type Authorizer, type CodeRule, type RuleInput } from './code-rule.js';

export interface RuleOptions<T> {
  /** Shown in denials, logs and metrics. */
  name: string;
  /** Give `plural` if it is not the kind in lower case with the usual English ending. */
  for: Kind & { plural?: string; subresource?: string };
  /** Default: CREATE and UPDATE. */
  operations?: Operation[];
  /** Narrows the rule to some of the managed namespaces. */
  namespaceSelector?: LabelSelector;
  /** Narrows it to objects whose old or new labels match. */
  objectSelector?: LabelSelector;
  /** Checks the object and gives it its type. The rule still gets the object as it was sent. */
  schema?: z.ZodType<unknown, T>;
  /** What a throw or an overrun means for the request. Default: Fail. */
  failurePolicy?: FailurePolicy;
}

export interface RuleContext<T> {
  /** For DELETE, the object being deleted. */
  object: KubeObject & T;
  /** As stored. It may predate the schema, so it is not checked against it. */
  oldObject: (KubeObject & T) | undefined;
  request: AdmissionRequest;
  /** Undefined for a cluster-scoped object. It is read on first use, and the rule then starts again. */
  readonly namespaceObject?: KubeObject | undefined;
  /** Scopegate always gives it. A context that a test makes by hand may leave it out. */
  authorizer?: Authorizer;
  reader: ScopedReader;
  license: License;
  /** Aborts when the rule's time is up. */
  signal: AbortSignal;
  /**
   * Refuses the request. The rule goes on, so that it can list every violation. `field` is a path such as
   * `spec.containers[0].image`. A stored object may then keep the violation for as long as that field's value stays.
   */
  deny(message: string, where?: { field?: string }): void;
  warn(message: string, where?: { field?: string }): void;
}

type Body<T> = (context: RuleContext<T> & { authorizer: Authorizer }) => void | Promise<void>;

const NO_AUTHORIZER: Authorizer = {
  check: () => Promise.reject(new AccessUnknownError('the rule was given no authorizer')),
};

export function defineValidation<T = unknown>(options: RuleOptions<T> & { validate: Body<T> }): CodeRule {
  return codeRule('validate', options, options.validate);
}

/** `object` is a draft: edit it, and Scopegate makes the patch. Running twice must change nothing more. */
export function defineMutation<T = unknown>(options: RuleOptions<T> & { mutate: Body<T> }): CodeRule {
  return codeRule('mutate', options, options.mutate);
}

function codeRule<T>(phase: Phase, options: RuleOptions<T>, body: Body<T>): CodeRule {
  const { name, schema, for: target, operations = ['CREATE', 'UPDATE'] } = options;
  if (!name || !target?.apiVersion || !target.kind || typeof body !== 'function' || operations.length === 0) {
    throw new TypeError(
      `rule ${JSON.stringify(name)} needs a name, for.apiVersion, for.kind, an operation and ${phase}()`,
    );
  }
  const { group, version } = splitApiVersion(target.apiVersion);
  const resource = [target.plural ?? guessResource(target).plural, target.subresource]
    .filter(Boolean)
    .join('/');

  function requirements(key: 'namespaceSelector' | 'objectSelector'): Requirement[] {
    const { data, error } = selectorSchema.optional().safeParse(options[key]);
    const [issue] = error?.issues ?? [];
    if (issue) throw new TypeError(`rule "${name}": ${pathText([key, ...issue.path])}: ${issue.message}`);
    return requirementsOf(data);
  }

  async function run(input: RuleInput): Promise<{ findings: Finding[]; object: KubeObject }> {
    const { request, reader, license, signal, authorizer = NO_AUTHORIZER } = input;
    const sent = (request.object ?? request.oldObject) as KubeObject & T;
    const findings: Finding[] = [];
    const reporter =
      (action: Action): RuleContext<T>['deny'] =>
      (message, where) => {
        const fields = where?.field === undefined ? {} : { fields: [pathText(parseField(where.field))] };
        findings.push({ rule: name, action, message: String(message), ...fields });
      };
    const [deny, warn] = [reporter('Deny'), reporter('Warn')];
    const issues = request.object ? ((await schema?.safeParseAsync(sent))?.error?.issues ?? []) : [];
    for (const { path, message } of issues) deny(`${pathText(path)}: ${message}`);
    if (issues.length > 0) return { findings, object: sent };

    const object = phase === 'mutate' ? copyJson(sent) : sent;
    await body({
      object,
      get oldObject() {
        return (request.oldObject ?? undefined) as (KubeObject & T) | undefined;
      },
      set oldObject(value) {
        setOwn(this, 'oldObject', value);
      },
      request,
      reader,
      license,
      authorizer,
      signal,
      deny,
      warn,
      get namespaceObject() {
        return input.namespaceObject;
      },
    });
    // Through JSON, as the API server will see it: no undefined, no Date, and no later edits.
    return {
      findings,
      object: phase === 'mutate' ? (JSON.parse(JSON.stringify(object)) as KubeObject) : sent,
    };
  }

  bodies.set(run, body);
  return {
    name,
    phase,
    ...(!target.plural && { kind: target }),
    resources: [{ apiGroups: [group], apiVersions: [version], operations, resources: [resource] }],
    failurePolicy: options.failurePolicy ?? 'Fail',
    readsNamespace: false,
    namespaceSelector: requirements('namespaceSelector'),
    objectSelector: requirements('objectSelector'),
    applies: () => true,
    evaluate: run,
  };
}
