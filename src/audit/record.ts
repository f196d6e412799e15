import { RULE_DIGEST_LENGTH } from '../rules/existing/ids.js';
import {
  HEAD_KEY,
  headIn,
  workloadIn,
  workloadKey,
  type Entry,
  type Head,
  type KnownWorkload,
  type RecordData,
} from '../rules/existing/known.js';
import { workloadOf } from '../rules/workloads/kinds.js';
import { eachInTurn, type Pause } from '../runtime/budget.js';
import { groupBy } from '../runtime/group-by.js';
import { couldHold, type Sighting } from './sightings.js';
import type { Reference } from './violations.js';

const UNSEEN_SECONDS = 90 * 86_400;
/** After a validation's text has changed, other replicas may go on using the old one for this long. */
const ROLLOUT_SECONDS = 3600;
/** Below the 1 MiB of a ConfigMap. */
const MAX_BYTES = 900_000;

/** All that the audit has seen of one namespace. `validations` and `resources` are those that it has judged by, and read. */
export interface Survey extends Head {
  sightings: readonly Sighting[];
  /** Something could not be read or judged just now. So nothing counts as absent, and no first pass as done. */
  incomplete: boolean;
  /** In seconds. */
  now: number;
  rollback: number;
}

export interface Revised {
  data: RecordData;
  /** The date, in seconds, at which an entry is next due to leave. */
  due: number;
  /** The workloads that found no room, and those with offences that no first pass under the present rules has seen. */
  omitted: string[];
  uncarried: string[];
}

/** The record as it should be now. */
export async function revise(before: RecordData, survey: Survey, pause?: Pause): Promise<Revised> {
  const head = headIn(before);
  // A namespace that was made anew starts afresh.
  const [passed, old] = head?.uid === survey.uid ? [head, before] : [{ validations: [], resources: [] }, {}];
  const [validations, resources] = [new Set(passed.validations), new Set(passed.resources)];
  const isFirst = (version: string, resource: string): boolean =>
    !validations.has(version) || !resources.has(resource);
  const fresh = survey.validations.some((version) => !validations.has(version));
  const next: Head = survey.incomplete
    ? { ...passed, uid: survey.uid }
    : {
        uid: survey.uid,
        validations: survey.validations,
        resources: [...new Set([...survey.resources, ...(fresh ? [] : resources)])].sort(),
      };

  const byUid = new Map(survey.sightings.map((it) => [it.self.uid, it]));
  const topOf = (it: Sighting, depth = 0): Reference => {
    const above = it.owner && workloadOf(it.owner) && depth < 3 && byUid.get(it.owner.uid);
    return above ? topOf(above, depth + 1) : (it.owner ?? it.self);
  };
  const groups = groupBy(survey.sightings, (it) => topOf(it).uid);
  const workloads = new Map<string, Sighting[]>(
    Object.keys(old).flatMap((key) => (key === HEAD_KEY ? [] : [[key, []]])),
  );
  await eachInTurn(
    groups.values(),
    pause,
    (group) => void workloads.set(workloadKey(topOf(group[0])), group),
  );

  // A ReplicaSet that is orphaned becomes a workload of its own, and keeps what the one that has gone had not mended.
  const left = new Set<string>();
  await eachInTurn(workloads, pause, ([key, group]) => {
    if (group.length > 0) return;
    for (const [id, , , , , mended] of workloadIn(old, key)?.offences ?? []) if (!mended) left.add(id);
  });

  const revised: Revised = { data: {}, due: Infinity, omitted: [], uncarried: [] };
  const kept: { key: string; about: string; text: string; rank: number }[] = [];
  const unknown: string[] = [];
  await eachInTurn(workloads, pause, ([key, group]) => {
    const known = workloadIn(old, key);
    if (!known && group.every(({ offences }) => offences.length === 0)) return;
    const top = group[0] && topOf(group[0]);
    const { about, custom } = known ?? {
      about: `${top?.kind}/${top?.name}`,
      custom: !workloadOf(top ?? {}) && !byUid.has(top?.uid),
    };
    // A custom workload is never read, so nobody can tell that it has gone.
    if (!custom && group.length === 0 && !survey.incomplete) return;
    const inherited = byUid.get(top?.uid)?.revision ? left : undefined;
    const offences = entriesOf(known, group, survey, {
      isFirst,
      passed: passed.validations,
      inherited,
    }).filter((entry) => {
      const due = dueOf(entry, survey);
      if (due > survey.now) revised.due = Math.min(revised.due, due);
      return due > survey.now;
    });
    if (offences.length === 0) {
      if (group.some((it) => !it.past && it.offences.length > 0)) unknown.push(about);
      return;
    }
    const isStale = ([, version, , , , mended]: Entry): boolean =>
      !mended && !survey.validations.includes(version) && isInForce(version, survey);
    if (!group.some(({ past }) => !past) && offences.some(isStale)) revised.uncarried.push(about);
    // Where there is no room for all, a template still covers its own offences, and what is absent matters least.
    const rank = offences.every(([, , , , absent]) => absent)
      ? 2
      : offences.every(([, , holder]) => !holder)
        ? 1
        : 0;
    kept.push({
      key,
      about,
      rank,
      text: JSON.stringify({ about, custom, offences } satisfies KnownWorkload),
    });
  });

  const data: Record<string, string> = { [HEAD_KEY]: JSON.stringify(next) };
  let room = MAX_BYTES - (data[HEAD_KEY]?.length ?? 0);
  for (const { key, about, text } of kept.sort((a, b) => a.rank - b.rank || (a.key < b.key ? -1 : 1))) {
    if (key.length + text.length > room) revised.omitted.push(about);
    else room -= key.length + (data[key] = text).length;
  }
  // What found no room in its first pass is not offered again, and must still be named.
  const omitted = room < MAX_BYTES / 10 ? revised.omitted.concat(unknown) : revised.omitted;
  return { ...revised, omitted, data };
}

const isSameRule = (a: string, b: string): boolean => a.startsWith(b.slice(0, RULE_DIGEST_LENGTH));

const isInForce = (version: string, { validations }: Survey): boolean =>
  validations.some((it) => isSameRule(it, version));

function dueOf([, version, , , absent, mended]: Entry, survey: Survey): number {
  if (!absent) return Infinity;
  const earliest = survey.validations.includes(version) ? 0 : absent + ROLLOUT_SECONDS;
  if (!isInForce(version, survey)) return earliest;
  return Math.max(earliest, mended ? mended + survey.rollback : absent + UNSEEN_SECONDS);
}

/** The ways in which a workload may gain an offence. */
interface Openings {
  isFirst: (version: string, resource: string) => boolean;
  /** The validations whose first pass is done. */
  passed: readonly string[];
  inherited: ReadonlySet<string> | undefined;
}

function entriesOf(
  known: KnownWorkload | undefined,
  group: readonly Sighting[],
  survey: Survey,
  { isFirst, passed, inherited }: Openings,
): Entry[] {
  const { now } = survey;
  const entries = new Map(known?.offences.map((entry) => [entry[0], entry]));
  const present = new Set<string>();
  const isTemplate = ({ owner, revision }: Sighting): boolean => !owner && !revision;
  // Of the ReplicaSets at zero, only the newest of a custom workload stands for its template.
  const newest = Math.max(
    0,
    ...group
      .flatMap(({ revision, created }) => (revision ? created : []))
      .sort()
      .slice(-1),
  );
  const hasTemplate = group.some((it) => !it.revision && workloadOf(it.self));
  // Anyone can keep an old ReplicaSet until a rule is next edited. So then it only carries over what was not mended.
  const isRevived = (version: string): boolean =>
    passed.some((it) => isSameRule(it, version)) &&
    !known?.offences.some(([, earlier, , , , mended]) => !mended && isSameRule(earlier, version));
  for (const sighting of group) {
    const { past, revision, created, resource, self } = sighting;
    if (past && workloadOf(self) && (!revision || hasTemplate || created < newest)) continue;
    for (const { id, version, holder, allowed } of sighting.offences) {
      const entry = entries.get(id);
      const gains =
        (isFirst(version, resource) && !(revision && isRevived(version))) ||
        ((allowed || inherited?.has(id)) && !past);
      if (entry ? past && !gains : !gains) continue;
      const [, , heldBy = holder, since = now] = entry ?? [];
      const own = isTemplate(sighting) ? '' : heldBy;
      entries.set(id, [id, version, own, own ? Math.max(since, created) : since, 0, 0]);
      if (!past) present.add(id);
    }
  }

  // Absence is no mend. It takes the workload's own template, or something newer that has the same container.
  const showsSound = (holder: string, since: number): boolean =>
    group.some(
      (it) =>
        !it.past &&
        (holder ? !isTemplate(it) && it.created > since && couldHold(it, holder) : isTemplate(it)),
    );
  return [...entries.values()].map((entry): Entry => {
    const [id, version, holder, since, absent, mended] = entry;
    if (present.has(id) || survey.incomplete) return entry;
    // Under another text, the same fault may just have another digest.
    const isMended = survey.validations.includes(version) && showsSound(holder, since);
    const superseded =
      !survey.validations.includes(version) &&
      group.some((it) => !it.past && (!holder || couldHold(it, holder)));
    return [
      id,
      version,
      holder,
      since,
      absent || now,
      mended || (isMended ? now : superseded ? now + ROLLOUT_SECONDS - survey.rollback : 0),
    ];
  });
}
