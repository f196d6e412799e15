/** An operator is a call whose name is its symbol, `?` for `? :`. `&&` and `||` take any number of arguments. */
export type Expr = { offset: number } & (
  | { op: 'literal'; value: unknown }
  | { op: 'name'; name: string }
  | { op: 'select'; target: Expr; field: string; optional: boolean }
  | { op: 'index'; target: Expr; index: Expr; optional: boolean }
  | { op: 'call'; name: string; target?: Expr; args: Expr[] }
  | { op: 'list'; items: { value: Expr; optional: boolean }[] }
  | { op: 'map'; entries: { key: Expr; value: Expr; optional: boolean }[] }
  | {
      op: 'message';
      type: string;
      fields: { name: string; offset: number; value: Expr; optional: boolean }[];
    }
);
export type ExprOf<Op extends Expr['op']> = Extract<Expr, { op: Op }>;

export function childrenOf(expr: Expr): Expr[] {
  switch (expr.op) {
    case 'literal':
    case 'name':
      return [];
    case 'select':
      return [expr.target];
    case 'index':
      return [expr.target, expr.index];
    case 'call':
      return expr.target ? [expr.target, ...expr.args] : expr.args;
    case 'list':
      return expr.items.map(({ value }) => value);
    case 'map':
      return expr.entries.flatMap(({ key, value }) => [key, value]);
    case 'message':
      return expr.fields.map(({ value }) => value);
  }
}
