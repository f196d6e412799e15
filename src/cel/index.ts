export { Activation } from './activation.js';
export { CelCompileError, CelCostError, CelError } from './errors.js';
export { toJson } from './json.js';
export { compile, type Declarations, type Program, type ResultType } from './program.js';
