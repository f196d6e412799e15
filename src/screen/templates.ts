import { compile, type Read } from '../cel/index.js';
import type { Rule } from '../rules/rule.js';
import { select } from './expression/access.js';
import { truthOf } from './expression/operands.js';
import type { Translator } from './expression/translator.js';
import { at, constant, NONE, present, type Value } from './expression/value.js';
import { and, type Formula } from './formula.js';
import { known, namespaceOf, record, unreadable, type Facts, type Inputs } from './inputs.js';
import { field, ITEMS, root, type Place } from './place.js';
import type { Shape } from './shape.js';
import { cannot } from './unsupported.js';

/** A path that a rule reads in the Pod. A key is undefined where it reads every key or item. */
interface Reading {
  keys: readonly (string | undefined)[];
  use: Read['use'];
}

/** The fields that a Pod gets by default although its template lacks them, and when that changes nothing. */
const IMPLIED = ['containers', 'initContainers']
  .flatMap((list) => [
    { path: `spec.${list}.*.ports.*.hostPort`, unless: '!object.spec.?hostNetwork.orValue(false)' },
    {
      path: `spec.${list}.*.resources.requests`,
      unless: `object.spec.?${list}.orValue([]).all(c, c.?resources.?limits.orValue({}).all(k, k in c.resources.requests))`,
    },
  ])
  .map(({ path, unless }) => ({ keys: path.split('.'), unless: compile(unless, { names: ['object'] }) }));

const isItem = (key: string | undefined): boolean => /^(?:\*|\d+)$/.test(key ?? '');

/**
 * The inputs as a rule on Pods has them when it judges a workload's template. Scopegate runs the Pod mutations first,
 * so none of them may change what the rule reads. A template that passes as it is written needs no defaults.
 */
export function templateInputs(rule: Rule, mutations: readonly Rule[], facts: Facts, shape: Shape): Inputs {
  const path = facts.template?.split('.') ?? cannot('checks the Pod template that is stored');
  shape.need(root('object'), 'map');
  const template = path.reduce((place, key) => required(shape, place, key), root('object'));
  const spec = required(shape, template, 'spec');
  const readings = readingsOf(rule);
  for (const mutation of mutations) {
    const writes = writesOf(mutation);
    const after = `checks a template after the mutation "${mutation.name}"`;
    for (const reading of readings) {
      for (const keys of writes ?? cannot(after))
        if (!keepsApart(shape, template, reading, keys)) cannot(`${after}, which may change what it reads`);
    }
  }

  const metadata = record((key) => {
    if (key === 'namespace') return select(shape, at(root('object')), 'metadata', key);
    if (!/^(?:labels|annotations|finalizers)$/.test(key)) unreadable(`the Pod's metadata.${key}`);
    // A null here is dropped on the way to the Pod, so such a template must be sent.
    shape.need(field(field(template, 'metadata'), key), key === 'finalizers' ? 'list' : 'map');
    return select(shape, at(template), 'metadata', key);
  });
  const fields = new Map<string, Value>([
    ['apiVersion', known('v1')],
    ['kind', known('Pod')],
    ['metadata', present(metadata)],
    ['spec', present(at(spec))],
  ]);
  const request = record((key) => {
    if (key === 'operation') return known('CREATE');
    if (key === 'namespace') return select(shape, at(root('request')), key);
    return key === 'subResource' ? NONE : unreadable(`the Pod's request.${key}`);
  });
  return (name) => {
    if (name === 'object') return record((key) => fields.get(key) ?? unreadable(`the Pod's ${key}`));
    if (name === 'namespaceObject') return namespaceOf(facts, shape);
    return name === 'oldObject' ? constant(null) : name === 'request' ? request : unreadable(name);
  };
}

/** Holds when the Pod gets no default in a field that the rule reads, so that the template can stand for it. */
export function showsItsPod(rule: Rule, translator: Translator): Formula {
  const readings = readingsOf(rule);
  const read = IMPLIED.filter(({ keys }) => readings.some((it) => sharedSteps(it, keys) === undefined));
  return and(...read.map(({ unless }) => truthOf(translator.value(unless)).yes));
}

export function required(shape: Shape, place: Place, key: string): Place {
  const child = field(place, key);
  shape.need(child, 'present');
  return child;
}

function readingsOf({ conditions, steps, onPods }: Rule): Reading[] {
  const reads = [...conditions, ...steps].flatMap(({ program }) => program?.paths.get('object') ?? []);
  const labels = onPods?.match.objectSelector ?? [];
  return [
    ...reads.map(({ steps, use }) => ({
      keys: steps.map((it) => (it.kind === 'field' ? it.name : undefined)),
      use,
    })),
    ...labels.map(({ key }): Reading => ({ keys: ['metadata', 'labels', key], use: 'value' })),
  ];
}

/** Undefined if it may write anywhere. */
function writesOf({ steps }: Rule): (readonly string[])[] | undefined {
  const paths = steps.flatMap(
    ({ patches }) => patches?.map((it) => (it.type === 'Path' ? it.keys : undefined)) ?? [undefined],
  );
  return paths.every((keys) => keys !== undefined) ? paths : undefined;
}

/** How many keys the paths of a reading and a write share. Undefined if the write may change what is read. */
function sharedSteps({ keys, use }: Reading, write: readonly string[]): number | undefined {
  let shared = 0;
  const meets = (read: string | undefined, written: string | undefined): boolean =>
    read === undefined || read === written || isItem(written);
  while (shared < keys.length && shared < write.length && meets(keys[shared], write[shared])) shared++;
  if (shared === write.length) return undefined;
  const keepsKeys = use === 'presence' || (use === 'shape' && write[shared] === '*');
  return shared < keys.length || keepsKeys ? shared : undefined;
}

/** Whether a write leaves a reading as it was. A write creates missing parents, so the shape requires them. */
function keepsApart(shape: Shape, template: Place, reading: Reading, write: readonly string[]): boolean {
  const shared = sharedSteps(reading, write);
  if (shared === undefined) return false;
  // The Pod has a `metadata` even if its template has none.
  if (shared < 2) return true;

  let place = template;
  write.slice(0, shared).forEach((key, index) => {
    if (isItem(key)) shape.need(place, 'list');
    place = isItem(key) ? { text: '', path: [...place.path, ITEMS] } : field(place, key);
    // A mutation of a list's items creates no parents when the list is absent.
    if (write.slice(index + 1).some(isItem)) return;
    shape.need(place, 'present');
    shape.need(place, 'map');
  });
  return true;
}
