import type { Matcher } from '../../scope/matcher.js';
import type { AdmissionRequest } from '../request.js';
import type { Standing } from '../result.js';
import type { Evaluator } from '../workloads/evaluator.js';
import { controllerOf, isController, isHousekeeper, revives } from '../workloads/kinds.js';
import { ancestors, namesObject, namesRule } from './coverage.js';
import type { RuleException } from './exception.js';
import { Precedents, type Answer } from './precedent.js';
import { isTolerable, type Violation } from './violation.js';

const LAST_WEEK_MS = 7 * 24 * 3600 * 1000;

export interface Circumstances {
  evaluator: Evaluator;
  matcher: Matcher;
  now: number;
  /** The object is in the cluster already, and nobody is writing it. */
  stored: boolean;
}

/** Says of each violation in one request whether it is excepted, tolerated or refused. */
export class Standings {
  private readonly precedents: Precedents;

  private readonly evaluator: Evaluator;
  private readonly stored: boolean;

  constructor(private readonly circumstances: Circumstances) {
    this.evaluator = circumstances.evaluator;
    this.stored = circumstances.stored;
    this.precedents = new Precedents(this.evaluator, circumstances.matcher);
  }

  /** `denied` is whether anything would be refused. It never rejects. */
  async of(violation: Violation, denied: boolean): Promise<Standing | undefined> {
    const { snapshot } = this.evaluator;
    const exception = await this.exceptionFor(violation).catch(() => undefined);
    const left = exception ? exception.expires - this.circumstances.now : 0;
    if (exception && left > 0) return { is: 'excepted', exception, ending: left <= LAST_WEEK_MS };
    if (!denied) return undefined;
    const answer = snapshot.tolerate && (await this.isTolerated(violation).catch(() => false));
    return answer === true
      ? { is: 'tolerated' }
      : { is: 'refused', why: answer || undefined, lapsed: exception };
  }

  private async isTolerated(violation: Violation): Promise<Answer> {
    const { write } = violation;
    if (!isTolerable(violation)) return false;
    if (this.stored) {
      // A Pod that its controller could not replace is living on borrowed time.
      const made = write.kind.kind === 'Pod' && (await this.precedents.ownerOf(write).catch(() => undefined));
      return made ? this.precedents.inOwner(violation) : true;
    }
    if (write.operation === 'CREATE') return isByController(write) && this.precedents.inOwner(violation);
    const answer = await this.precedents.inStored(violation);
    if (answer !== true || !revives(write) || (await this.precedents.inOwner(violation)) === true)
      return answer;
    return 'this write starts a ReplicaSet that its Deployment has left behind';
  }

  /** The one that lasts longest, even if it has lapsed. */
  private async exceptionFor(violation: Violation): Promise<RuleException | undefined> {
    const { write } = violation;
    const candidates = this.evaluator.snapshot
      .exceptionsIn(write.namespace)
      .filter((it) => namesRule(it, violation));
    const [longest] = candidates;
    if (!longest || namesObject(longest, write)) return longest;
    const writes = [write, ...(await this.makersOf(violation).catch(() => []))];
    return candidates.find((exception) => writes.some((it) => namesObject(exception, it)));
  }

  /** Only its controller may make an excepted workload's object. Others may update one, but not its violation. */
  private async makersOf(violation: Violation): Promise<AdmissionRequest[]> {
    const { write } = violation;
    if (!controllerOf(write.oldObject ?? write.object)) return [];
    if (write.operation === 'CREATE')
      return this.stored || isByController(write) ? ancestors(this.precedents, violation, false) : [];
    if (!isTolerable(violation) || (await this.precedents.inStored(violation)) !== true) return [];
    return ancestors(this.precedents, violation, isHousekeeper(write.userInfo) && !revives(write));
  }
}

/** Trust comes from the authenticated user, since anyone can write an owner reference. */
function isByController({ object, userInfo }: AdmissionRequest): boolean {
  const workload = controllerOf(object)?.workload;
  return workload !== undefined && isController(userInfo, workload);
}
