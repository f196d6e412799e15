import {
  Activation,
  CONDITIONS_BUDGET,
  CelError,
  type Authorize,
  type LookUp,
  type Program,
} from '../cel/index.js';
import type { KubeObject } from '../runtime/object.js';
import type { AdmissionRequest } from './request.js';
import { LookupError, lookupsFor } from './resolve/lookups.js';
import { access } from './resolve/questions.js';
import { Unresolved, type Resolver } from './resolve/resolver.js';

export interface Condition {
  readonly name: string;
  readonly program: Program;
}

const quoted = ({ source }: Program): string => `expression '${source.trim().replace(/\s+/g, ' ')}'`;

/** What a rule's steps see for one request and one param, with one cost budget between them. */
export class Context {
  private readonly activation: Activation;
  /** So that a step which is run again pays for no expression twice. */
  private readonly values = new Map<Program, unknown>();
  private itemValues: Map<Program, unknown>[] | undefined;
  private fork: Activation | undefined;
  private stored: Context | undefined;
  private unauthorized: Context | undefined;

  constructor(
    readonly request: AdmissionRequest,
    readonly resolver: Resolver,
    readonly deadline: number,
    readonly param: KubeObject | undefined,
    only?: 'conditions' | 'text',
  ) {
    const { object = null, oldObject = null } = request;
    // Upstream evaluates match conditions before it looks the namespace up.
    const namespaceObject = only === 'conditions' ? null : resolver.namespaceObject;
    const authorizer: Authorize | undefined =
      only === 'text' ? undefined : (spec) => resolver.need(access(spec));
    let lookUp: LookUp | undefined;
    this.activation = new Activation(
      {
        object,
        oldObject,
        request,
        namespaceObject,
        params: param,
        authorizer,
        resource: ((lookup) => (lookUp ??= lookupsFor(request, resolver))(lookup)) satisfies LookUp,
      },
      only === 'conditions' ? CONDITIONS_BUDGET : undefined,
    );
  }

  /** The same, with a budget of its own. */
  about(request: AdmissionRequest): Context {
    return new Context(request, this.resolver, this.deadline, this.param);
  }

  /** About an update that would write the stored object as it is. */
  get unchanged(): Context {
    return (this.stored ??= this.about({ ...this.request, object: this.request.oldObject }));
  }

  /** For finding offences, with one work limit for all the steps. */
  get explaining(): Activation {
    if (this.fork) return this.fork;
    const lookUp = lookupsFor(this.request, this.resolver);
    // Explaining goes into branches that the verdict did not, and what cannot be read there hides no offence.
    const resource: LookUp = (lookup) => {
      try {
        return lookUp(lookup);
      } catch (error) {
        throw error instanceof LookupError ? new CelError(error.message) : error;
      }
    };
    return (this.fork = this.activation.fork({ resource }));
  }

  get timeLeftMs(): number {
    return Math.max(this.deadline - performance.now(), 1);
  }

  get exhausted(): boolean {
    return this.activation.exhausted;
  }

  /** One expression is one slice of work. An error names it. With `each`, it is about one item of several. */
  evaluate(program: Program, each?: { item: unknown; position: number }): unknown {
    const values = each ? ((this.itemValues ??= [])[each.position] ??= new Map()) : this.values;
    let value = values.get(program);
    if (value === undefined) {
      const turn = this.resolver.pause?.();
      if (turn) throw new Unresolved(turn);
      try {
        value = each
          ? this.activation.evaluateWith(program, { item: each.item })
          : this.activation.evaluate(program);
      } catch (error) {
        if (!(error instanceof CelError)) throw error;
        value = new CelError(`${quoted(program)} resulted in error: ${error.message}`);
      }
      values.set(program, value);
    }
    if (value instanceof CelError) throw value;
    return value;
  }

  /** A message or an audit annotation, for which upstream has no authorizer, even through a variable. */
  text(program: Program): unknown {
    if (!program.reads.has('authorizer')) return this.evaluate(program);
    this.unauthorized ??= new Context(this.request, this.resolver, this.deadline, this.param, 'text');
    return this.unauthorized.evaluate(program);
  }

  holds(program: Program): boolean {
    const value = this.evaluate(program);
    if (typeof value !== 'boolean') throw new Error(`${quoted(program)} did not give a bool`);
    return value;
  }

  /** The first condition that is false, which outweighs any number that fail. */
  unmet(conditions: readonly Condition[]): Condition | undefined {
    let failure: unknown;
    for (const condition of conditions) {
      try {
        if (!this.holds(condition.program)) return condition;
      } catch (error) {
        if (error instanceof Unresolved) throw error;
        // A condition that could not be decided might have been false.
        if (!failure || !(error instanceof CelError)) failure = error;
      }
    }
    if (failure) throw failure;
    return undefined;
  }
}

/** What `work` gives, or `fallback` if it fails. Having to wait is no failure. */
export function orElse<T>(fallback: T, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof Unresolved) throw error;
    return fallback;
  }
}
