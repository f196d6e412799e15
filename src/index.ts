export { serve, type Scopegate, type ServeOptions } from './app.js';
export type { ConfigInput } from './config/schema.js';
export { AccessUnknownError, type AccessDecision, type AccessReview } from './runtime/access.js';
export type { Kind } from './kube/resources.js';
export type { LabelSelector, Requirement } from './kube/selector.js';
export type { LicenseCheck } from './license/entitlement.js';
export { LicenseUnknownError, type License } from './license/license.js';
export type { KubeObject } from './runtime/object.js';
export type { Finding } from './rules/enforce.js';
export type { Authorizer, CodeRule as Rule, Outcome, RuleInput } from './rules/kinds/code-rule.js';
export {
  defineMutation,
  defineValidation,
  type RuleContext,
  type RuleOptions,
} from './rules/kinds/define-rule.js';
export type { PatchOperation } from './rules/mutation/diff.js';
export type { AdmissionRequest, Operation } from './rules/request.js';
export type { ResourceRule } from './rules/matching/resources.js';
export type { FailurePolicy, Phase } from './rules/rule.js';
export type { Action, Reason } from './rules/verdict.js';
export { testRule, type RuleTest, type RuleTestResult } from './rules/test-rule.js';
export { NotFoundError, type ScopedReader } from './scope/reader.js';
export {
  defineController,
  defineSubscriber,
  type Controller,
  type Subscriber,
  type Tenant,
  type Watch,
  type WorkContext,
  type Writer,
} from './tenants/api.js';
