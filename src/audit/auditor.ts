import type { Unread } from '../kube/cluster.js';
import { redact } from '../kube/redact.js';
import type { Kind } from '../kube/resources.js';
import { licenseFrom } from '../license/license.js';
import { admit } from '../rules/admit.js';
import type { DecideOptions } from '../rules/decide.js';
import { enforce, type Finding } from '../rules/enforce.js';
import type { Dependencies } from '../rules/dependencies.js';
import { isUndecided, type Result } from '../rules/result.js';
import { limitRangesIn } from '../rules/workloads/pod.js';
import { AccessUnknownError } from '../runtime/access.js';
import { digestOf } from '../runtime/json.js';
import type { KubeObject } from '../runtime/object.js';
import { isRetired, Owners } from './owners.js';
import type { Target } from './targets.js';
import type { Violation } from './violations.js';

const AUDIT_USER = { username: 'system:scopegate:audit' };
/** What is kept of an object must not depend on what its author wrote. */
const MAX_MESSAGE_LENGTH = 400;
const MAX_FINDINGS_PER_RULE = 10;
const MAX_ANSWERS = 1000;
const MAX_OBJECTS = 8;

/** The audit's own name has no permissions, so every object would seem a violation. No retry changes that. */
class RequesterUnknownError extends AccessUnknownError {}

export interface Judgement {
  violations: Violation[];
  /** The rules that could not decide. One that is `lasting` never will. */
  undecided: (Unread & { lasting: boolean })[];
  /** Whether it may change with neither the object, its namespace nor the rules changing. */
  volatile: boolean;
}

/** Judges objects that exist, each as a CREATE with no mutation. One pass asks the cluster each question once. */
export class Auditor {
  private readonly deps: Dependencies;
  private readonly owners: Owners;
  private asked = false;

  constructor(
    deps: Dependencies,
    private readonly options: Pick<DecideOptions, 'snapshot' | 'pause'> = {},
  ) {
    const { reader, cluster } = deps;
    const [answer, object, ranges] = [remembering(MAX_ANSWERS), remembering(MAX_OBJECTS), remembering(1)];
    const ask = <T>(key: unknown[], fetch: () => Promise<T>): Promise<T> => (
      (this.asked = true),
      answer(key, fetch)
    );
    this.owners = new Owners(cluster);
    this.deps = {
      ...deps,
      license: licenseFrom((feature) => ask(['licence', feature], () => deps.license.check(feature))),
      reader: { ...reader, inScope: (name) => ask(['scope', name], () => reader.inScope(name)) },
      authorize: (review, options) =>
        review.user === AUDIT_USER.username
          ? Promise.reject(
              new RequesterUnknownError('the audit cannot know who wrote an object, or what they may do'),
            )
          : ask(['access', review], () => deps.authorize(review, options)),
      cluster: {
        get: (resource, name, options) =>
          object([resource, name], () => cluster.get(resource, name, options)),
        // Rules list nothing but the LimitRanges that complete a template, and no watch follows those.
        list: (_, { namespace } = {}, options) => {
          this.asked = true;
          return each(ranges([namespace], () => limitRangesIn(cluster, namespace, options)));
        },
      },
    };
  }

  /** As if `namespace` were managed. Undefined for an object that is on its way out, or runs nothing. One at a time. */
  async judge(
    { resource, versionPath }: Target,
    object: KubeObject,
    namespace: KubeObject,
  ): Promise<Judgement | undefined> {
    if (object.metadata.deletionTimestamp || isRetired(object)) return undefined;
    for (let turn; (turn = this.options.pause?.());) await turn;
    this.asked = false;
    const { results } = await admit(
      this.deps,
      { resource, object, user: AUDIT_USER },
      { ...this.options, versionPath, assume: namespace, asStored: true },
    );
    const { findings } = enforce(results.filter((result) => !isUndecided(result)));
    const { apiVersion, kind } = resource;
    const { name = '', namespace: home = '', uid } = object.metadata;
    const about = { apiVersion, kind, namespace: home, name, uid };
    const workload = findings.length > 0 ? await this.owners.topOf(object) : undefined;
    return {
      violations: abridged(findings, resource).map((finding) => ({
        ...finding,
        object: about,
        workload,
      })),
      undecided: results.filter(isUndecided).map(({ rule, message = '', error }) => ({
        what: `what rule ${rule.name} needs`,
        problem: cut(message),
        lasting: error instanceof RequesterUnknownError,
      })),
      // An owner can be mended or deleted, and an exception can lapse.
      volatile:
        this.asked ||
        workload !== undefined ||
        findings.some(({ until }) => until) ||
        results.some((result) => this.mayChange(result)),
    };
  }

  private mayChange(result: Result): boolean {
    const { traits, params } = result.rule;
    if (isUndecided(result)) return !(result.error instanceof RequesterUnknownError);
    return traits.opaque || (params?.query !== undefined && !this.deps.params?.follows(params.query));
  }
}

/** One for each message, under the first of its actions. */
function abridged(findings: readonly Finding[], about: Kind): Finding[] {
  const byRule = new Map<string, Map<string, Finding>>();
  for (const finding of findings.toSorted(
    (a, b) => Number(b.action === 'Deny') - Number(a.action === 'Deny'),
  )) {
    const message = redact(about, cut(finding.message));
    const kept = byRule.get(finding.rule) ?? new Map<string, Finding>();
    const target = finding.target && cut(finding.target);
    if (kept.size < MAX_FINDINGS_PER_RULE && !kept.has(message))
      kept.set(message, { ...finding, message, target });
    byRule.set(finding.rule, kept);
  }
  return [...byRule.values()].flatMap((kept) => [...kept.values()]);
}

/** Through bytes, since a mere slice would keep the whole text alive. */
const cut = (text: string): string =>
  text.length <= MAX_MESSAGE_LENGTH ? text : `${Buffer.from(text.slice(0, MAX_MESSAGE_LENGTH)).toString()}…`;

async function* each<T>(items: Promise<T[]>): AsyncIterable<T> {
  yield* await items;
}

function remembering(limit: number): <T>(key: unknown[], fetch: () => Promise<T>) => Promise<T> {
  const known = new Map<string, Promise<unknown>>();
  return <T>(parts: unknown[], fetch: () => Promise<T>) => {
    // An object's author chooses how long a question is.
    const key = digestOf(parts);
    const answer = known.get(key) ?? fetch();
    if (!known.has(key) && known.size >= limit) known.clear();
    known.set(key, answer);
    return answer as Promise<T>;
  };
}
