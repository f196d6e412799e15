import type { Cluster, Unread } from '../kube/cluster.js';
import type { Recorder } from '../kube/events.js';
import type { Dependencies } from '../rules/dependencies.js';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import { Auditor, type Judgement } from './auditor.js';
import { Announcer } from './events.js';
import type { Feed } from './feed.js';
import { Ledger } from './ledger.js';
import type { Reports } from './reports.js';
import type { Target } from './targets.js';
import { rollUp, standingOf, type Standing } from './violations.js';

export interface OpenViolations {
  rule: string;
  standing: Standing;
  count: number;
}

export interface Pass {
  deps: Dependencies;
  cluster: Cluster;
  targets: readonly (Target & { feed: Pick<Feed, 'isEmpty'> })[];
  signal: AbortSignal;
}

/** What the audit knows of one tenant, and has told it. */
export class TenantAudit {
  /** By the key of their target. */
  ledgers = new Map<string, Ledger>();
  readonly announcer: Announcer;
  open: OpenViolations[] = [];
  reportProblem: string | undefined;
  private undecided: Judgement['undecided'] = [];
  private outdated = false;

  constructor(
    private readonly name: string,
    record: Recorder,
    private readonly giveWay: () => Promise<void> | undefined,
  ) {
    this.announcer = new Announcer(record, giveWay);
  }

  /** What it could not read, and tries again. */
  get unread(): Unread[] {
    const failures = [...this.ledgers.values()].flatMap(({ failure }) => failure ?? []);
    return [...failures, ...this.undecided.filter(({ lasting }) => !lasting)];
  }

  /** What no audit can know. */
  get unknowable(): Unread[] {
    return this.undecided.filter(({ lasting }) => lasting);
  }

  get isDue(): boolean {
    return this.reportProblem !== undefined || [...this.ledgers.values()].some(({ isStale }) => isStale);
  }

  /** The rules or the Namespace have changed. A pass under way has the old ones, so this counts from the next. */
  invalidate(): void {
    this.outdated = true;
  }

  async refresh({ deps, cluster, targets, signal }: Pass): Promise<void> {
    this.ledgers = new Map(targets.map(({ key }) => [key, this.ledgers.get(key) ?? new Ledger()]));
    if (this.outdated) for (const ledger of this.ledgers.values()) ledger.invalidate();
    this.outdated = false;
    const auditor = new Auditor(deps, { snapshot: deps.snapshots.current, pause: this.giveWay });
    let namespace;
    for (const target of targets) {
      const ledger = this.ledgers.get(target.key) as Ledger;
      if (target.feed.isEmpty(this.name)) ledger.clear();
      if (!ledger.isStale) continue;
      namespace ??= await deps.scope.content(this.name);
      if (namespace) await ledger.refresh({ cluster, auditor, signal }, target, namespace);
    }
  }

  async publish(namespace: KubeObject, reports: Reports | undefined, signal: AbortSignal): Promise<void> {
    const ledgers = [...this.ledgers.values()];
    const violations = await rollUp(
      ledgers.flatMap((ledger) => ledger.violations),
      this.giveWay,
    );
    this.undecided = [...new Map(ledgers.flatMap((it) => it.undecided).map((it) => [it.what, it])).values()];
    const open = new Map<string, OpenViolations>();
    for (const violation of violations) {
      for (let turn; (turn = this.giveWay());) await turn;
      const [rule, standing] = [violation.rule, standingOf(violation)];
      const count = (open.get(`${rule} ${standing}`)?.count ?? 0) + 1;
      open.set(`${rule} ${standing}`, { rule, standing, count });
    }
    this.open = [...open.values()];
    this.reportProblem = await reports?.write(this.name, violations, signal).then(() => undefined, messageOf);
    await this.announcer.update(namespace, violations, [...this.unread, ...this.unknowable]);
  }
}
