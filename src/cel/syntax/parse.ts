import { Environment, ParseError, type ASTNode } from '@marcbachmann/cel-js';
import { CelCompileError } from '../errors.js';
import { readNumber, readQuoted } from './literals.js';
import { skeletonOf, type Skeleton } from './skeleton.js';

/** An operator is a call whose name is its symbol. `&&` and `||` take any number of arguments. */
export type Expr = { offset: number } & (
  | { op: 'literal'; value: unknown }
  | { op: 'name'; name: string }
  | { op: 'select'; target: Expr; field: string; optional: boolean }
  | { op: 'index'; target: Expr; index: Expr; optional: boolean }
  | { op: 'call'; name: string; target?: Expr; args: Expr[] }
  | { op: 'list'; items: { value: Expr; optional: boolean }[] }
  | { op: 'map'; entries: { key: Expr; value: Expr; optional: boolean }[] }
);
export type ExprOf<Op extends Expr['op']> = Extract<Expr, { op: Op }>;

/** The API server's limit, in code points. The parser's own limits are raised so that they never bite first. */
const MAX_LENGTH = 100_000;
const parser = new Environment({
  enableOptionalTypes: true,
  limits: {
    maxAstNodes: 2 * MAX_LENGTH,
    maxDepth: 600,
    maxListElements: MAX_LENGTH,
    maxMapEntries: MAX_LENGTH,
    maxCallArguments: MAX_LENGTH,
  },
});

export function parse(source: string): Expr {
  if (source.trim() === '') throw new CelCompileError('the expression is empty', 0);
  if (source.length > MAX_LENGTH && Array.from(source).length > MAX_LENGTH) {
    throw new CelCompileError(`longer than ${MAX_LENGTH} characters; split it into variables`, 0);
  }
  const skeleton = skeletonOf(source);
  try {
    return new Reader(skeleton).read(parser.parse(skeleton.text).ast);
  } catch (error) {
    if (!(error instanceof ParseError)) throw error;
    const offset = error.range?.start ?? 0;
    throw new CelCompileError(`syntax error: ${explain(error, skeleton.tokens.get(offset))}`, offset);
  }
}

function explain(error: ParseError, token: string | undefined): string {
  if (!/^(un)?expected_/.test(error.code)) return error.summary;
  const names: Record<string, string> = { RPAREN: '")"', RBRACKET: '"]"', RBRACE: '"}"', COLON: '":"' };
  const wanted = names[/^Expected (\w+)/.exec(error.summary)?.[1] ?? ''];
  return `unexpected ${token === undefined ? 'end' : `"${token}"`}${wanted ? `; expected ${wanted}` : ''}`;
}

/** Turns the parser's tree of the skeleton into the tree of the source. */
class Reader {
  constructor(private readonly skeleton: Skeleton) {}

  read(node: ASTNode): Expr {
    const offset = node.pos;
    switch (node.op) {
      case 'value':
        return this.literal(node);
      case 'id':
        return { op: 'name', offset, name: this.token(offset) };
      case '.':
      case '.?': {
        const target = this.read(node.args[0]);
        return { op: 'select', offset, target, field: this.token(offset), optional: node.op === '.?' };
      }
      case '[]':
      case '[?]': {
        const [target, index] = [this.read(node.args[0]), this.read(node.args[1])];
        return { op: 'index', offset: this.after(node.args[0]), target, index, optional: node.op === '[?]' };
      }
      case 'call':
        return this.call(offset, node.args[1]);
      case 'rcall': {
        const [name, target, args] = node.args;
        return {
          ...this.call(this.skeleton.text.indexOf(name, target.end), args),
          target: this.read(target),
        };
      }
      case 'list': {
        const items = node.args.map((item) => ({ value: this.read(item), optional: this.isOptional(item) }));
        return { op: 'list', offset, items };
      }
      case 'map': {
        const entries = node.args.map(([key, value]) => ({
          key: this.read(key),
          value: this.read(value),
          optional: this.isOptional(key),
        }));
        return { op: 'map', offset, entries };
      }
      case '!_':
      case '-_':
        return this.unary(node);
      case '&&':
      case '||': {
        // A loop, since a chain of thousands is legal.
        const operands: ASTNode[] = [];
        let left: ASTNode = node;
        for (; left.op === node.op; left = left.args[0]) operands.push(left.args[1]);
        return this.call(this.after(left), [left, ...operands.reverse()]);
      }
      default:
        return this.call(this.after(node.args[0]), node.args);
    }
  }

  private call(offset: number, args: ASTNode[]): ExprOf<'call'> {
    return { op: 'call', offset, name: this.token(offset), args: args.map((arg) => this.read(arg)) };
  }

  private literal({ pos: offset, args }: ASTNode, negative = false): Expr {
    const token = this.token(offset);
    if (typeof args === 'string') return { op: 'literal', offset, value: readQuoted(token, offset) };
    return {
      op: 'literal',
      offset,
      value: typeof args === 'bigint' ? readNumber(token, negative, offset) : args,
    };
  }

  /** The API server drops `!!` and `--` unchecked, and refuses a mixed run such as `!-x`. */
  private unary(node: ASTNode): Expr {
    let operand = node;
    let count = 0;
    let adjacent = true;
    while (adjacent && operand.op === node.op) {
      const inner = operand.args as ASTNode;
      adjacent = this.skeleton.text.slice(operand.pos + 1, inner.start).trim() === '';
      operand = inner;
      count++;
    }
    if (adjacent && (operand.op === '!_' || operand.op === '-_')) {
      throw new CelCompileError('syntax error: "!" and "-" need parentheses between them', operand.pos);
    }
    const signed =
      operand.op === 'value' && typeof operand.args === 'bigint' && !/u$/i.test(this.token(operand.pos));
    if (node.op === '-_' && count === 1 && adjacent && signed) return this.literal(operand, true);
    return count % 2 === 0 ? this.read(operand) : this.call(node.pos, [operand]);
  }

  private token(offset: number): string {
    return this.skeleton.tokens.get(offset) ?? '';
  }

  /** Where the operator after this operand is. A node's range leaves out its parentheses. */
  private after(node: ASTNode): number {
    let offset = node.end;
    while (this.skeleton.text[offset] === ' ' || this.skeleton.text[offset] === ')') offset++;
    return offset;
  }

  private isOptional(node: ASTNode): boolean {
    const { text, optionals } = this.skeleton;
    for (let i = node.start - 1; text[i] === ' ' || text[i] === '('; i--) if (optionals.has(i)) return true;
    return false;
  }
}
