import { configFrom } from '../config/load.js';
import { guessResource } from '../kube/resources.js';
import { StaticCluster } from '../kube/static-cluster.js';
import { entitlement } from '../license/entitlement.js';
import { licenseFrom } from '../license/license.js';
import type { Manifest } from '../manifests/files.js';
import type { KubeObject } from '../runtime/object.js';
import { scopedReader } from '../scope/reader.js';
import { Scope } from '../scope/scope.js';
import { decide } from './decide.js';
import type { PatchOperation } from './patch.js';
import { requestFor, type AdmissionRequest } from './request.js';
import { RuleSet } from './rule-set.js';
import type { Action, Rule } from './rule.js';

export interface RuleTest {
  /** Alone it makes a CREATE; with `oldObject`, an UPDATE. */
  object?: KubeObject;
  /** Alone it makes a DELETE. */
  oldObject?: KubeObject;
  /** What the reader can find. Their namespaces, and the object's, are the managed ones. */
  cluster?: KubeObject[];
  /** The features of a valid licence. Left out, there is none. */
  features?: string[];
  /** Overrides fields of the request, such as `userInfo`. */
  request?: Partial<AdmissionRequest>;
  timeoutMs?: number;
}

export interface RuleTestResult {
  allowed: boolean;
  denials: string[];
  warnings: string[];
  patch: PatchOperation[];
  /** As a mutating rule left it. */
  object: Partial<KubeObject> | undefined;
}

/** Runs one rule as the server would, with no cluster. Throws if the rule does not match the request. */
export async function testRule(rule: Rule, test: RuleTest): Promise<RuleTestResult> {
  const subject = test.object ?? test.oldObject;
  if (!subject?.apiVersion || !subject.kind)
    throw new TypeError('testRule needs an object with apiVersion and kind');
  const [plural = '', subResource] = rule.resources[0]?.resources[0]?.split('/') ?? [];
  const guess = guessResource({ apiVersion: subject.apiVersion, kind: subject.kind });
  const request = {
    ...requestFor(rule.kind ? guess : { ...guess, plural }, test, 'test'),
    subResource,
    ...test.request,
  };
  if (guess.namespaced) request.namespace ??= 'default';

  const objects = (test.cluster ?? []) as Manifest['object'][];
  const names = [request.namespace, ...objects.map(({ metadata }) => metadata.namespace)].filter(Boolean);
  const cluster = new StaticCluster([
    ...names.map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })),
    ...objects,
  ]);
  const scope = new Scope(configFrom({ scope: { exclude: [] } }), cluster, true);
  const { features } = test;
  const licenses = features
    ? [{ claims: { sub: '', aud: '', exp: Infinity, tier: 'trial' as const, features } }]
    : [];
  const license = licenseFrom(async (feature) => entitlement(licenses, feature, { now: 0, graceDays: 0 }));
  const gate = {
    instance: 'scopegate',
    rules: new RuleSet([rule]),
    scope,
    reader: scopedReader(cluster, scope),
    license,
  };
  const decision = await decide(gate, rule.phase, request, { timeoutMs: test.timeoutMs });
  if (decision.skipped === 'no-rules') {
    throw new Error(`rule "${rule.name}" does not match a ${request.operation} of a ${subject.kind}`);
  }
  const messages = (action: Action): string[] =>
    decision.findings.filter((f) => f.action === action).map((f) => f.message);
  const { allowed, patch } = decision;
  return {
    allowed,
    denials: messages('Deny'),
    warnings: messages('Warn'),
    patch,
    object: decision.object ?? test.object,
  };
}
