// Preloaded into a process, this sets its wall clock SKEW_MS ahead.
const skew = Number(process.env.SKEW_MS);
const Real = Date;
globalThis.Date = class extends Real {
  constructor(...args) {
    super(...(args.length > 0 ? args : [Real.now() + skew]));
  }
  static now() {
    return Real.now() + skew;
  }
  static [Symbol.hasInstance](value) {
    return value instanceof Real;
  }
};
