export { Activation } from './activation.js';
export { changedPath, project } from './analysis/projection.js';
export { showRead, type Read, type Site, type Step, type Use } from './analysis/read.js';
export { CelCompileError, CelCostError, CelError } from './errors.js';
export { toJson } from './json.js';
export type { Authorize } from './library/authorizer.js';
export { compile, type Declarations, type Program, type ResultType } from './program.js';
export { childrenOf, type Expr, type ExprOf } from './syntax/expr.js';
export type { Type } from './typing/type.js';
