import { DYN, isParameter, named, sameType, type Type } from './type.js';

const NEVER_NULL = new Set(['bool', 'int', 'uint', 'double', 'string', 'bytes', 'list', 'map', 'type']);

/** Infers what the type parameters of one expression stand for, by the API server's rules. */
export class Unifier {
  private readonly bindings = new Map<string, Type>();
  private undo: [string, Type | undefined][] = [];
  private count = 0;

  fresh(): Type {
    return named(`T${this.count++}`);
  }

  /** Renames the type parameters of a signature, so that each call infers its own. */
  instantiate(types: readonly Type[]): Type[] {
    const suffix = this.count++;
    const rename = (type: Type): Type =>
      isParameter(type) ? named(type.name + suffix) : { ...type, args: type.args.map(rename) };
    return types.map(rename);
  }

  /** Whether each type fits its counterpart. Parameters are bound only if all do. */
  unify(actual: readonly Type[], wanted: readonly Type[]): boolean {
    this.undo = [];
    if (this.allFit(actual, wanted)) return true;
    for (const [name, type] of this.undo.reverse()) {
      if (type) this.bindings.set(name, type);
      else this.bindings.delete(name);
    }
    return false;
  }

  /** The type of a collection that holds both. */
  join(a: Type, b: Type): Type {
    return this.unify([a], [b]) ? mostGeneral(a, b) : DYN;
  }

  /** The type of a call that fits several overloads: their result if they agree on it, or else dyn. */
  common([first = DYN, ...rest]: readonly Type[]): Type {
    return rest.every((type) => sameType(type, first)) ? first : DYN;
  }

  resolve(type: Type, unbound?: Type): Type {
    const bound = this.bindings.get(type.name);
    if (bound) return this.resolve(bound, unbound);
    if (isParameter(type)) return unbound ?? type;
    return type.args.length > 0
      ? named(type.name, ...type.args.map((arg) => this.resolve(arg, unbound)))
      : type;
  }

  /** The type as far as it is inferred, with dyn for each parameter that is still unbound. */
  finalType(type: Type): Type {
    return this.resolve(type, DYN);
  }

  private allFit(a: readonly Type[], b: readonly Type[]): boolean {
    return a.length === b.length && a.every((type, i) => this.fits(type, b[i] ?? DYN));
  }

  private fits(a: Type, b: Type): boolean {
    if (isParameter(b)) {
      if (this.bind(b, a)) return true;
      if (this.bindings.has(b.name)) return false;
    }
    if (isParameter(a)) return this.bind(a, b);
    if (a.name === 'dyn' || b.name === 'dyn') return true;
    if (a.name === 'null_type') return !NEVER_NULL.has(b.name);
    if (b.name === 'null_type') return !NEVER_NULL.has(a.name);
    return a.name === b.name && (a.name === 'type' || this.allFit(a.args, b.args));
  }

  private bind(parameter: Type, type: Type): boolean {
    const bound = this.bindings.get(parameter.name);
    if (sameType(parameter, type) || (bound && sameType(bound, type))) return true;
    if (bound && !this.fits(type, bound)) return false;
    const next = bound ? mostGeneral(type, bound) : type;
    if (this.mentions(next, parameter)) return bound !== undefined;
    this.undo.push([parameter.name, bound]);
    this.bindings.set(parameter.name, next);
    return true;
  }

  private mentions(type: Type, parameter: Type): boolean {
    if (type.name === parameter.name) return true;
    const bound = this.bindings.get(type.name);
    return (bound ? [bound] : type.args).some((inner) => this.mentions(inner, parameter));
  }
}

function mostGeneral(a: Type, b: Type): Type {
  return isAsGeneral(a, b) ? a : b;
}

function isAsGeneral(a: Type, b: Type): boolean {
  if (a.name === 'dyn' || isParameter(a)) return true;
  return (
    a.name === b.name && (a.name === 'type' || a.args.every((arg, i) => isAsGeneral(arg, b.args[i] ?? DYN)))
  );
}
