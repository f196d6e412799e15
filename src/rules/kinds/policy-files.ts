import type { z } from 'zod';
import { splitApiVersion } from '../../kube/resources.js';
import type { Manifest } from '../../manifests/files.js';
import type { Source } from '../../manifests/source.js';
import { InputError } from '../../runtime/errors.js';
import { suggest } from '../../runtime/field-errors.js';
import type { Rule } from '../rule.js';
import { licenseRule } from './license-rule.js';
import { mutationRule } from './mutation-rule.js';
import { candidates, isOfKind } from './params.js';
import { bind, type Binding, type Policy } from './policy.js';
import { referenceRule } from './reference-rule.js';
import { validatingBindingSchema, validatingPolicy } from './validating-policy.js';

interface PolicyKind {
  compile(source: Source): Policy;
  /** Upstream's kinds do nothing until a binding, of the kind `<kind>Binding`, switches them on. */
  binding?: z.ZodType<Binding>;
}

const POLICIES = new Map<string, PolicyKind>([
  ['ValidatingAdmissionPolicy', { compile: validatingPolicy, binding: validatingBindingSchema }],
  ['LicenseRule', { compile: licenseRule }],
  ['MutationRule', { compile: mutationRule }],
  ['ReferenceRule', { compile: referenceRule }],
]);
const KINDS = [...POLICIES].flatMap(([kind, { binding }]) => (binding ? [kind, `${kind}Binding`] : [kind]));
const UPSTREAM = ['v1', 'v1beta1', 'v1alpha1'].map((version) => `admissionregistration.k8s.io/${version}`);

const policyKindOf = (kind: string): string => kind.replace(/Binding$/, '');
const isBinding = (kind: string): boolean => KINDS.includes(kind) && !POLICIES.has(kind);

/** Policy libraries ship these beside their policies. */
const BYSTANDERS = ['ConfigMap', 'CustomResourceDefinition', 'Kustomization', 'Namespace'];

export interface LoadedPolicies {
  rules: Rule[];
  /** What is legal, but probably not what was meant. */
  notices: string[];
}

/** Compiles policy files. Throws one error that lists every bad document. */
export function compilePolicies(manifests: readonly Manifest[], { licensing = true } = {}): LoadedPolicies {
  const loaded: LoadedPolicies = { rules: [], notices: [] };
  const policies = new Map<string, Policy>();
  const places = new Map<string, string>();
  const others = manifests.filter(({ object }) => !KINDS.includes(object.kind));

  collect(manifests, ({ object: { apiVersion, kind, metadata }, source }) => {
    if (!KINDS.includes(kind)) return;
    const upstream = POLICIES.get(policyKindOf(kind))?.binding !== undefined;
    const versions = upstream ? UPSTREAM : ['scopegate.dev/v1'];
    if (!versions.includes(apiVersion))
      throw source.error(['apiVersion'], `a ${kind} must be ${versions[0]}`);
    const key = `${kind} ${metadata.name}`;
    const first = places.get(key);
    if (first)
      throw source.error(['metadata', 'name'], `a ${kind} of this name is already defined at ${first}`);
    places.set(key, source.place());
    if (kind === 'LicenseRule' && !licensing) {
      throw source.error(['kind'], 'a LicenseRule needs the "license" section in the configuration');
    }
    const policy = POLICIES.get(kind)?.compile(source);
    if (policy && upstream) policies.set(key, policy);
    else if (policy) loaded.rules.push(bind(policy));
  });

  const unbound = new Set(policies.values());
  collect(manifests, ({ object, source }) => {
    const kind = policyKindOf(object.kind);
    const schema = isBinding(object.kind) && POLICIES.get(kind)?.binding;
    if (schema) {
      const binding = source.parse(schema);
      const { policyName, paramRef } = binding.spec;
      const policy = policies.get(`${kind} ${policyName}`);
      if (!policy) {
        const names = [...policies.values()].filter((it) => it.kind === kind).map(({ name }) => name);
        const hint = names.length > 0 ? `; ${suggest(policyName, names)}` : '';
        throw source.error(
          ['spec', 'policyName'],
          `no ${kind} is named ${JSON.stringify(policyName)}${hint}`,
        );
      }
      unbound.delete(policy);
      loaded.rules.push(bind(policy, binding, others));
      const { paramKind } = policy.spec;
      if (paramKind && paramRef && candidates(paramKind, paramRef, others).length === 0) {
        loaded.notices.push(
          `${source.place(['spec', 'paramRef'])}: no ${paramKind.kind} in the policy files fits this paramRef`,
        );
      }
    } else if (!KINDS.includes(object.kind) && !isExpected(object, [...policies.values()], manifests)) {
      throw source.error(
        ['kind'],
        `${JSON.stringify(object.kind)} is neither a kind of policy nor a policy's paramKind; ${suggest(object.kind, KINDS)}`,
      );
    }
  });

  for (const { source, name } of unbound)
    loaded.notices.push(`${source.place()}: policy "${name}" has no binding, so it does nothing`);
  return loaded;
}

function isExpected(object: Manifest['object'], policies: Policy[], manifests: readonly Manifest[]): boolean {
  const { group } = splitApiVersion(object.apiVersion);
  const defines = ({ object: { kind, spec } }: Manifest): boolean =>
    kind === 'CustomResourceDefinition' && (spec as { group?: string } | undefined)?.group === group;
  // A library's shared params, when none of the policies taken from it happens to use them.
  const refersTo = ({ object: { kind, spec } }: Manifest): boolean =>
    isBinding(kind) &&
    !/^(?:scopegate\.dev|admissionregistration\.k8s\.io)$/.test(group) &&
    (spec as Partial<Binding['spec']> | undefined)?.paramRef?.name === (object.metadata.name ?? '');
  return (
    BYSTANDERS.includes(object.kind) ||
    policies.some(({ spec: { paramKind } }) => paramKind && isOfKind(object, paramKind)) ||
    manifests.some(defines) ||
    manifests.some(refersTo)
  );
}

function collect(manifests: readonly Manifest[], visit: (manifest: Manifest) => void): void {
  const problems: string[] = [];
  for (const manifest of manifests) {
    try {
      visit(manifest);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      problems.push(error.message);
    }
  }
  if (problems.length > 0) throw new InputError([...new Set(problems)].join('\n'));
}
