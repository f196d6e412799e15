import { BOOL, DYN, INT, STRING, listOf, mapOf, named, type Type } from './type.js';

function object(name: string, strings: string[], others: Record<string, Type> = {}): Type {
  const fields = new Map([...strings.map((field) => [field, STRING] as const), ...Object.entries(others)]);
  return { name: `kubernetes.${name}`, args: [], fields };
}

const strings = listOf(STRING);
const timestamp = named('google.protobuf.Timestamp');
const kind = object('GroupVersionKind', ['group', 'version', 'kind']);
const resource = object('GroupVersionResource', ['group', 'version', 'resource']);

const request = object(
  'AdmissionRequest',
  ['subResource', 'requestSubResource', 'name', 'namespace', 'operation'],
  {
    kind,
    resource,
    requestKind: kind,
    requestResource: resource,
    userInfo: object('UserInfo', ['username', 'uid'], { groups: strings, extra: mapOf(STRING, strings) }),
    dryRun: BOOL,
    options: DYN,
  },
);

// As the API server declares it, oddities included: `UID` is never set, and the timestamps arrive as strings.
const namespace = object('Namespace', [], {
  metadata: object('NamespaceMetadata', ['name', 'generateName', 'namespace', 'UID', 'resourceVersion'], {
    labels: mapOf(STRING, STRING),
    annotations: mapOf(STRING, STRING),
    creationTimestamp: timestamp,
    deletionTimestamp: timestamp,
    deletionGracePeriodSeconds: INT,
    generation: INT,
    finalizers: strings,
  }),
  spec: object('NamespaceSpec', [], { finalizers: strings }),
  status: object('NamespaceStatus', ['phase'], {
    conditions: listOf(
      object('NamespaceCondition', ['status', 'type', 'message', 'reason'], {
        lastTransitionTime: timestamp,
      }),
    ),
  }),
});

export function typeOfInput(name: string): Type {
  return name === 'request' ? request : name === 'namespaceObject' ? namespace : DYN;
}

const KEPT = /^(bool|bytes|double|int|uint|null_type|string|list|map|google\.protobuf\.\w+)$/;

/** The type of `variables.x`. The API server declares optionals, objects and the libraries' types as dyn. */
export function typeOfVariable(type: Type): Type {
  return KEPT.test(type.name) ? named(type.name, ...type.args.map(typeOfVariable)) : DYN;
}
