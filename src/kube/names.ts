import { z } from 'zod';

const DNS_LABEL = /^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$/;
const NAME = '[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?';
const PREFIX = '(?=[^/]{1,253}/)[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*/';

export const NAME_LABEL = 'kubernetes.io/metadata.name';
export const INSTANCE_LABEL = 'scopegate.dev/instance';
export const POLICIES_LABEL = 'scopegate.dev/policies';

/** Which installation of Scopegate, and where it runs. */
export type Home = Record<'instance' | 'namespace', string>;

export const tlsSecretName = (instance: string): string => `${instance}-tls`;

export const isDnsLabel = (name: string): boolean => DNS_LABEL.test(name);

export const dnsLabel = z
  .string()
  .regex(
    DNS_LABEL,
    'must be at most 63 lower-case letters, digits and "-", with a letter or digit at each end',
  );

export const labelKey = z
  .string()
  .regex(
    new RegExp(`^(?:${PREFIX})?${NAME}$`),
    'not a valid label key, such as "team" or "example.com/team"',
  );

export const labelValue = z
  .string()
  .regex(
    new RegExp(`^(?:${NAME})?$`),
    'not a valid label value: at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end',
  );
