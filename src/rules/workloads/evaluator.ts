import { isDeepStrictEqual } from 'node:util';
import type { Resource } from '../../kube/resources.js';
import { relocate } from '../../offences/fields.js';
import type { Path } from '../../runtime/field-errors.js';
import type { KubeObject } from '../../runtime/object.js';
import { orElse } from '../context.js';
import { evaluate } from '../evaluate.js';
import { judgesObject } from '../existing/violation.js';
import { unmetTest } from '../match.js';
import { mutate } from '../mutate.js';
import { requestFor, type AdmissionRequest } from '../request.js';
import { limitRanges, owner, wholeNamespace } from '../resolve/questions.js';
import type { Resolver } from '../resolve/resolver.js';
import { skipped, type Result } from '../result.js';
import { errored, isViolation } from '../verdict.js';
import type { Rule, Step } from '../rule.js';
import type { Snapshot } from '../snapshot.js';
import { CHILD_OF, childrenOf } from './children.js';
import { isHousekeeper, objectAt, PODS, usernameOf, workloadAt, type Workload } from './kinds.js';
import { withDefaults, leftToPod } from './pending.js';
import { defaultedAgain, podOf } from './pod.js';
import { judgesTemplate, POD_CREATION } from './template-rule.js';

/** Evaluates the validating rules for one request, and for the objects that its verdict depends on. */
export class Evaluator {
  private pods: Map<unknown, Promise<AdmissionRequest>> | undefined;
  private completed: Map<unknown, Promise<AdmissionRequest>> | undefined;

  constructor(
    readonly snapshot: Snapshot,
    readonly resolver: Resolver,
    readonly deadline: number,
  ) {}

  /** The results of one rule that matches the request. It never rejects. */
  run(rule: Rule, request: AdmissionRequest): Result[] | Promise<Result[]> {
    const { onPods } = rule;
    return onPods
      ? this.onTemplate(rule, onPods, request).catch((error) => [
          { rule: onPods, at: 'match', ...errored(error) },
        ])
      : evaluate(rule, request, this.resolver, this.deadline);
  }

  /** Runs some steps of a rule on another write: on the object itself or on its template, whichever the rule matches. */
  async again(rule: Rule, write: AdmissionRequest, wanted: (step: Step) => boolean): Promise<Result[]> {
    const forms = this.snapshot.matching('validate', write).filter((it) => (it.onPods ?? it) === rule);
    const running = forms.map((form) => this.run({ ...form, steps: form.steps.filter(wanted) }, write));
    return (await Promise.all(running)).flat();
  }

  /** The results for the Pods and other objects that a workload would make, which its own write does not give. */
  async onChildren(workload: Workload, request: AdmissionRequest): Promise<Result[]> {
    const forms = this.snapshot.matching('validate', request);
    const rules = this.snapshot
      .covering('validate', POD_CREATION)
      .filter((rule) => rule.traits.judgesTemplates && !forms.some(({ onPods }) => onPods === rule));
    const running = rules.map((rule) =>
      this.run({ ...rule, steps: rule.steps.filter(judgesTemplate), onPods: rule }, request),
    );
    for (const child of await this.children(workload, request.object as KubeObject))
      for (const rule of this.snapshot.matching('validate', child).filter(({ onPods }) => !onPods))
        running.push(this.onChild(rule, child));
    return (await Promise.all(running)).flat();
  }

  private async onChild(rule: Rule, child: AdmissionRequest): Promise<Result[]> {
    const steps = rule.steps.filter((step) => judgesObject(rule, step));
    return (await this.run({ ...rule, steps }, child)).map((result) => ({ ...result, rule }));
  }

  /** The requests for the workload's next ReplicaSet, Job or claims, after the mutating rules. */
  children(workload: Workload, object: KubeObject): Promise<AdmissionRequest[]> {
    return Promise.all(
      childrenOf(workload, object).map((it) => this.mutated(workload, it, CHILD_OF[workload.kind])),
    );
  }

  /** Live, and once for the request. */
  read(resource: Resource, namespace: string, name: string): Promise<KubeObject | undefined> {
    return this.resolver.askBy(owner(resource, namespace, name), this.deadline);
  }

  /** The request for the Pod that the workload would make, after the mutating rules. */
  pod(workload: Workload, object: Partial<KubeObject>): Promise<AdmissionRequest> | undefined {
    let made = this.pods?.get(object);
    const pod = made ? undefined : podOf(workload, object);
    if (pod) (this.pods ??= new Map()).set(object, (made = this.mutated(workload, pod)));
    return made;
  }

  private async onTemplate(rule: Rule, onPods: Rule, request: AdmissionRequest): Promise<Result[]> {
    const workload = workloadAt(request.resource);
    const { object } = request;
    const skip = (why: string): Result[] => [skipped(onPods, why)];
    if (!workload || !object) return skip('the request holds no Pod template');
    if (isHousekeeping(workload, request)) return skip('Kubernetes itself updates it, and not its template');
    const bare = await this.pod(workload, object);
    if (!bare) return skip('the request holds no Pod template');

    const asPod = { ...onPods, steps: rule.steps };
    const judge = async (pod: AdmissionRequest): Promise<Result[]> => {
      const unmet = unmetTest(onPods.match, pod);
      const results = unmet ? skip(unmet) : await evaluate(asPod, pod, this.resolver, this.deadline);
      return results.map((result) =>
        result.consulted
          ? skipped(onPods, 'only the Pod can tell')
          : { ...result, rule: onPods, pod: true, locate: inTemplate(workload, object, pod) },
      );
    };
    const first = await judge(bare);
    if (!first.some(isViolation)) return first;

    // A template is at fault only if it fails both as it is written and with the defaults that its Pod will get.
    let completed = this.completed?.get(object);
    if (!completed) (this.completed ??= new Map()).set(object, (completed = this.complete(workload, object)));
    const failed = first.filter(isViolation);
    const failedBare = ({ at }: Result): boolean =>
      typeof at === 'string' || failed.some((other) => other.at === at || typeof other.at === 'string');
    return (await judge(await completed)).map((result) => {
      if (!isViolation(result)) return result;
      return failedBare(result)
        ? leftToPod(result, workload, object)
        : { ...result, outcome: 'pass', message: undefined };
    });
  }

  private async complete(workload: Workload, object: Partial<KubeObject>): Promise<AdmissionRequest> {
    const pod = podOf(workload, object) as KubeObject;
    // Where they may not be read, a template is judged as it is written.
    const ranges = await this.resolver
      .askBy(limitRanges(pod.metadata.namespace), this.deadline)
      .catch(() => []);
    const fill = (it: KubeObject): KubeObject => orElse(it, () => withDefaults(it, workload, ranges));
    const filled = fill(pod);
    const request = await this.mutated(workload, filled);
    if (request.object === filled) return request;
    return { ...request, object: fill(await defaultedAgain(request.object as KubeObject)) };
  }

  private async mutated(workload: Workload, object: KubeObject, resource = PODS): Promise<AdmissionRequest> {
    const request = requestFor(resource, { object }, { username: usernameOf(workload) });
    const rules = this.snapshot.covering('mutate', request);
    if (rules.length === 0) return request;
    const { resolver } = this;
    // Nobody knew beforehand that an owner's template would be judged, so the Namespace may not have been read.
    if (rules.some((rule) => rule.readsNamespace))
      resolver.namespaceObject ??= await resolver.ask(wholeNamespace(request.namespace));
    // A mutation that fails is the Pod's to report, since it may have failed for want of the Pod.
    return { ...request, object: (await mutate(rules, request, resolver, this.deadline)).object };
  }
}

/** Turns a path in the Pod into one in the workload. */
export const inTemplate =
  ({ template }: Workload, object: unknown, pod: AdmissionRequest | undefined) =>
  (field: Path): Path => [...template, ...relocate(field, pod?.object, objectAt(object, template))];

/** Refusing these would stall the very rollout that fixes a workload, or its deletion. */
const isHousekeeping = ({ template }: Workload, request: AdmissionRequest): boolean =>
  isHousekeeper(request.userInfo) &&
  orElse(false, () =>
    isDeepStrictEqual(objectAt(request.object, template), objectAt(request.oldObject, template)),
  );
