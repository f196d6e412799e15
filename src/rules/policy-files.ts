import { splitApiVersion } from '../kube/resources.js';
import type { Manifest } from '../manifests/files.js';
import type { Source } from '../manifests/source.js';
import { InputError } from '../runtime/errors.js';
import { suggest } from '../runtime/field-errors.js';
import { licenseRule } from './license-rule.js';
import { mutationRule } from './mutation-rule.js';
import { candidates, isOfKind } from './params.js';
import { referenceRule } from './reference-rule.js';
import type { Rule } from './rule.js';
import { parseBinding, ValidatingPolicy, type Binding } from './validating-policy.js';

const POLICY = 'ValidatingAdmissionPolicy';
const BINDING = 'ValidatingAdmissionPolicyBinding';
const UPSTREAM = ['v1', 'v1beta1', 'v1alpha1'].map((version) => `admissionregistration.k8s.io/${version}`);
const OWN_KINDS = new Map<string, (source: Source) => Rule>([
  ['LicenseRule', licenseRule],
  ['MutationRule', mutationRule],
  ['ReferenceRule', referenceRule],
]);
const KINDS = [POLICY, BINDING, ...OWN_KINDS.keys()];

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
  const policies = new Map<string, ValidatingPolicy>();
  const places = new Map<string, string>();
  const others = manifests.filter(({ object }) => !KINDS.includes(object.kind));

  collect(manifests, ({ object: { apiVersion, kind, metadata }, source }) => {
    if (!KINDS.includes(kind)) return;
    const own = OWN_KINDS.get(kind);
    const versions = own ? ['scopegate.dev/v1'] : UPSTREAM;
    if (!versions.includes(apiVersion))
      throw source.error(['apiVersion'], `a ${kind} must be ${versions[0]}`);
    const first = places.get(`${kind} ${metadata.name}`);
    if (first)
      throw source.error(['metadata', 'name'], `a ${kind} of this name is already defined at ${first}`);
    places.set(`${kind} ${metadata.name}`, source.place());
    if (kind === 'LicenseRule' && !licensing) {
      throw source.error(['kind'], 'a LicenseRule needs the "license" section in the configuration');
    }
    if (own) loaded.rules.push(own(source));
    if (kind === POLICY) policies.set(metadata.name ?? '', new ValidatingPolicy(source));
  });

  const bound = new Set<ValidatingPolicy>();
  collect(manifests, ({ object, source }) => {
    if (object.kind === BINDING) {
      const binding = parseBinding(source);
      const policy = policies.get(binding.policyName);
      if (!policy) {
        const hint = policies.size > 0 ? `; ${suggest(binding.policyName, [...policies.keys()])}` : '';
        throw source.error(
          ['spec', 'policyName'],
          `no ${POLICY} is named ${JSON.stringify(binding.policyName)}${hint}`,
        );
      }
      bound.add(policy);
      loaded.rules.push(policy.bind(binding, others));
      if (
        policy.paramKind &&
        binding.paramRef &&
        candidates(policy.paramKind, binding.paramRef, others).length === 0
      ) {
        loaded.notices.push(
          `${source.place(['spec', 'paramRef'])}: no ${policy.paramKind.kind} in the policy files fits this paramRef`,
        );
      }
    } else if (!KINDS.includes(object.kind) && !isExpected(object, [...policies.values()], manifests)) {
      throw source.error(
        ['kind'],
        `${JSON.stringify(object.kind)} is neither a kind of policy nor a policy's paramKind; ${suggest(object.kind, KINDS)}`,
      );
    }
  });

  for (const policy of policies.values()) {
    if (!bound.has(policy))
      loaded.notices.push(
        `${policy.source.place()}: policy "${policy.name}" has no binding, so it does nothing`,
      );
  }
  return loaded;
}

function isExpected(
  object: Manifest['object'],
  policies: ValidatingPolicy[],
  manifests: readonly Manifest[],
): boolean {
  const { group } = splitApiVersion(object.apiVersion);
  const defines = ({ object: { kind, spec } }: Manifest): boolean =>
    kind === 'CustomResourceDefinition' && (spec as { group?: string } | undefined)?.group === group;
  // A library's shared params, when none of the policies taken from it happens to use them.
  const refersTo = ({ object: { kind, spec } }: Manifest): boolean =>
    kind === BINDING &&
    !/^(?:scopegate\.dev|admissionregistration\.k8s\.io)$/.test(group) &&
    (spec as Partial<Binding> | undefined)?.paramRef?.name === (object.metadata.name ?? '');
  return (
    BYSTANDERS.includes(object.kind) ||
    policies.some(({ paramKind }) => paramKind && isOfKind(object, paramKind)) ||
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
