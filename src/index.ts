export { serve, type Scopegate, type ServeOptions } from './app.js';
export type { ConfigInput } from './config/schema.js';
export type { LicenseCheck } from './license/entitlement.js';
export { LicenseUnknownError, type License } from './license/license.js';
export type { KubeObject } from './runtime/object.js';
export { defineMutation, defineValidation, type RuleContext, type RuleOptions } from './rules/code-rule.js';
export type { AdmissionRequest } from './rules/request.js';
export type { Rule } from './rules/rule.js';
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
