import { CelCompileError } from '../errors.js';
import { childrenOf, type Expr } from './expr.js';
import { tokenAt, type Token } from './lexer.js';
import { readNumber, readQuoted } from './literals.js';

/** The API server's limit, in code points. */
const MAX_LENGTH = 100_000;
/** Above the API server's 250, and low enough that whatever walks a tree may recurse. */
const MAX_DEPTH = 600;

/** From the loosest to the tightest. Unlike in C, `==` and `<` bind alike. */
const PRECEDENCE = new Map(
  ['||', '&&', '== != < <= > >= in', '+ -', '* / %'].flatMap((symbols, level) =>
    symbols.split(' ').map((symbol) => [symbol, level] as const),
  ),
);
const CONSTANTS = new Map([
  ['true', true],
  ['false', false],
  ['null', null],
]);
/** These may name a field, but not a variable. */
const RESERVED = new Set(
  'as break const continue else for function if import let loop namespace package return var void while'.split(
    ' ',
  ),
);

/** Whether the text can be written bare, as the name of a variable or a field. */
export const isIdentifier = (text: string): boolean =>
  /^[A-Za-z_]\w*$/.test(text) && text !== 'in' && !CONSTANTS.has(text) && !RESERVED.has(text);

export function parse(source: string): Expr {
  if (source.trim() === '') throw new CelCompileError('the expression is empty', 0);
  if (source.length > MAX_LENGTH && Array.from(source).length > MAX_LENGTH) {
    throw new CelCompileError(`longer than ${MAX_LENGTH} characters; split it into variables`, 0);
  }
  const tree = new Parser(source).whole();
  // A chain such as `a + b + …` is read by a loop, yet makes a deep tree.
  checkDepth(tree, 1);
  return tree;
}

function tooDeep(offset: number): CelCompileError {
  return new CelCompileError(`nested more than ${MAX_DEPTH} deep; split it into variables`, offset);
}

function checkDepth(expr: Expr, depth: number): void {
  if (depth > MAX_DEPTH) throw tooDeep(expr.offset);
  for (const child of childrenOf(expr)) checkDepth(child, depth + 1);
}

class Parser {
  private token: Token;
  private depth = 0;

  constructor(private readonly source: string) {
    this.token = tokenAt(source, 0);
  }

  whole(): Expr {
    const expr = this.expression();
    if (this.token.kind !== 'end') throw this.unexpected();
    return expr;
  }

  private expression(): Expr {
    if (++this.depth > MAX_DEPTH) throw tooDeep(this.token.offset);
    let expr = this.binary(0);
    const { offset } = this.token;
    if (this.accept('?')) {
      const ifTrue = this.binary(0);
      this.expect(':');
      expr = { op: 'call', offset, name: '?', args: [expr, ifTrue, this.expression()] };
    }
    this.depth--;
    return expr;
  }

  private binary(loosest: number): Expr {
    let left = this.unary();
    for (;;) {
      const level = PRECEDENCE.get(this.token.text);
      if (level === undefined || level < loosest) return left;
      const { text: name, offset } = this.next();
      const right = this.binary(level + 1);
      // Kept flat, since a chain of thousands is legal.
      if ((name === '&&' || name === '||') && left.op === 'call' && left.name === name) left.args.push(right);
      else left = { op: 'call', offset, name, args: [left, right] };
    }
  }

  /** The API server drops `!!` and `--` without checking the operand's type, and refuses a mixed run such as `!-x`. */
  private unary(): Expr {
    const { text: name, offset } = this.token;
    if (name !== '!' && name !== '-') return this.members(this.primary());
    let count = 0;
    while (this.accept(name)) count++;
    const { kind, text } = this.token;
    if (text === '!' || text === '-') {
      throw new CelCompileError('syntax error: "!" and "-" need parentheses between them', this.token.offset);
    }
    const isSign = name === '-' && count === 1 && kind === 'number' && !/u$/i.test(text);
    const operand = this.members(isSign ? this.number(true) : this.primary());
    return isSign || count % 2 === 0 ? operand : { op: 'call', offset, name, args: [operand] };
  }

  private members(start: Expr): Expr {
    for (let target = start; ;) {
      const { offset } = this.token;
      if (this.accept('[')) {
        const optional = this.accept('?');
        target = { op: 'index', offset, target, index: this.expression(), optional };
        this.expect(']');
      } else if (this.accept('.')) {
        const optional = this.accept('?');
        const { text, offset: at } = this.word();
        target =
          !optional && this.accept('(')
            ? { op: 'call', offset: at, name: text, args: this.arguments(), target }
            : { op: 'select', offset: at, target, field: text, optional };
      } else return target;
    }
  }

  private primary(): Expr {
    const { kind, text, offset } = this.token;
    if (kind === 'number') return this.number(false);
    if (kind === 'string') return { op: 'literal', offset, value: readQuoted(this.next().text, offset) };
    if (CONSTANTS.has(text)) return { op: 'literal', offset, value: CONSTANTS.get(this.next().text) };
    if (this.accept('(')) {
      const inner = this.expression();
      this.expect(')');
      return inner;
    }
    if (this.accept('[')) {
      return { op: 'list', offset, items: this.sequence(']', () => ({ value: this.expression() })) };
    }
    if (this.accept('{')) {
      const entries = this.sequence('}', () => ({ key: this.expression(), value: this.afterColon() }));
      return { op: 'map', offset, entries };
    }
    // A leading dot means the root scope, which is the only one.
    if (this.accept('.') || (kind === 'word' && text !== 'in')) return this.message() ?? this.nameOrCall();
    throw this.unexpected();
  }

  private number(negative: boolean): Expr {
    const { text, offset } = this.next();
    return { op: 'literal', offset, value: readNumber(text, negative, offset) };
  }

  private nameOrCall(): Expr {
    const { text: name, offset } = this.word();
    if (RESERVED.has(name))
      throw new CelCompileError(`"${name}" is a reserved word; use another name`, offset);
    return this.accept('(')
      ? { op: 'call', offset, name, args: this.arguments() }
      : { op: 'name', offset, name };
  }

  /** `A.b.c{…}`. Undefined, with nothing consumed, for a dotted name that no brace follows. */
  private message(): Expr | undefined {
    const start = this.token;
    const parts = [this.word().text];
    while (this.accept('.')) parts.push(this.token.kind === 'word' ? this.word().text : '');
    const { offset } = this.token;
    if (parts.includes('') || !this.accept('{')) {
      this.token = start;
      return undefined;
    }
    const fields = this.sequence('}', () => {
      const { text: name, offset: at } = this.word();
      return { name, offset: at, value: this.afterColon() };
    });
    return { op: 'message', offset, type: parts.join('.'), fields };
  }

  private arguments(): Expr[] {
    const args: Expr[] = [];
    if (this.accept(')')) return args;
    do {
      const { text, offset } = this.token;
      if (text === ')') throw new CelCompileError('an argument is missing after the comma', offset);
      args.push(this.expression());
    } while (this.accept(','));
    this.expect(')');
    return args;
  }

  /** The members of a literal. Each may be marked `?`, and a comma may end them, even if there are none. */
  private sequence<T>(close: string, member: () => T): (T & { optional: boolean })[] {
    const members: (T & { optional: boolean })[] = [];
    if (!this.accept(',')) {
      while (this.token.text !== close) {
        members.push({ optional: this.accept('?'), ...member() });
        if (!this.accept(',')) break;
      }
    }
    this.expect(close);
    return members;
  }

  private afterColon(): Expr {
    this.expect(':');
    return this.expression();
  }

  private word(): Token {
    const { kind, text } = this.token;
    if (kind !== 'word' || text === 'in' || CONSTANTS.has(text)) throw this.unexpected('a name');
    return this.next();
  }

  private next(): Token {
    const { token } = this;
    this.token = tokenAt(this.source, token.offset + token.text.length);
    return token;
  }

  private accept(symbol: string): boolean {
    if (this.token.text !== symbol) return false;
    this.next();
    return true;
  }

  private expect(symbol: string): void {
    if (!this.accept(symbol)) throw this.unexpected(`"${symbol}"`);
  }

  private unexpected(wanted?: string): CelCompileError {
    const { kind, text, offset } = this.token;
    const found = kind === 'end' || kind === 'string' ? kind : `"${text}"`;
    return new CelCompileError(
      `syntax error: unexpected ${found}${wanted ? `; expected ${wanted}` : ''}`,
      offset,
    );
  }
}
