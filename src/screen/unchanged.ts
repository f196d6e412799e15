import type { Rule, Step } from '../rules/rule.js';
import { select } from './expression/access.js';
import { equal } from './expression/comparisons.js';
import { listFrom } from './expression/lists.js';
import { truthOf } from './expression/operands.js';
import type { Translator } from './expression/translator.js';
import { constant, holds, type Leaf, type Truth } from './expression/value.js';
import { and, type Formula } from './formula.js';
import { cannot, type OrFalse } from './unsupported.js';

/** When a mutation would leave the object as it is, and meet no error. */
export function unchanged(rule: Rule, step: Step, translator: Translator, orFalse: OrFalse): Formula {
  const { shape } = translator;
  const object = translator.input('object');
  const formulas = (step.patches ?? [undefined]).map((patch) => {
    const { keys, program, overwrite } = patch?.type === 'Path' ? patch : cannot('may change the object');
    // The API server reinvokes only a webhook that it has called, so screening would miss items that are added later.
    if (keys.includes('*') && !rule.once) cannot('must see the items that a later webhook adds');
    if (keys.some((key) => /^\d+$/.test(key))) cannot('has an index in its path');

    const same = (a: Leaf, b: Leaf): Truth => truthOf(equal(translator.site(program.syntax), a, b));
    const givesNothingBut = (current: Leaf | undefined): Formula =>
      orFalse(() =>
        holds(translator.value(program), (leaf) => {
          const value = leaf.is === 'optional' ? leaf.content : leaf;
          return !value || (current !== undefined && same(current, value).yes);
        }),
      );
    const along = (node: Leaf | undefined, [key, ...rest]: readonly string[]): Formula => {
      if (!node) return key === '*' || rest.includes('*') || givesNothingBut(undefined);
      if (key === undefined) return overwrite ? givesNothingBut(node) : same(node, constant(null)).no;
      if (key === '*')
        return listFrom(shape, node, 'list').every((item) => holds(item, (it) => along(it, rest)));
      return holds(select(shape, node, key), (it) => it.is === 'optional' && along(it.content, rest));
    };
    return holds(object, (leaf) => leaf.is === 'constant' || along(leaf, keys));
  });
  return and(...formulas);
}
