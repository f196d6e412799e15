import { accessSync, constants } from 'node:fs';
import { isMap, isScalar, parseDocument, type YAMLMap } from 'yaml';
import { fileError } from '../../runtime/errors.js';
import { readText, writeText } from '../../runtime/text.js';
import { parseKubeconfig, type Context, type ProviderConfig } from './files.js';

type Tokens = Record<'id-token' | 'refresh-token', unknown>;

/** The auth-provider's settings as the file has them now. */
export function readProviderConfig(
  { userFile, userName }: Context,
  text = readText(userFile),
): ProviderConfig {
  const { user } = parseKubeconfig(text, userFile).users.find(({ name }) => name === userName) ?? {};
  return user?.['auth-provider']?.config ?? {};
}

/** To be asked before a refresh token is spent. */
export function checkTokensWritable(context: Context): void {
  try {
    accessSync(context.userFile, constants.W_OK);
  } catch (error) {
    throw fileError(context.userFile, error);
  }
  withTokens(context, { 'id-token': 'new', 'refresh-token': 'new' });
}

/** In place, as kubectl does, so that the file keeps its owner, its mode and any links to it. */
export function writeTokens(context: Context, tokens: Tokens): void {
  writeText(context.userFile, withTokens(context, tokens));
}

/** The file's text with only the tokens changed, so that comments and unknown keys stay, and JSON stays JSON. */
function withTokens(context: Context, tokens: Tokens): string {
  let text = readText(context.userFile);
  const index = parseKubeconfig(text, context.userFile).users.findIndex(
    ({ name }) => name === context.userName,
  );
  for (const [key, token] of Object.entries(tokens)) {
    if (typeof token !== 'string' || !token) continue;
    const config = parseDocument(text).getIn(['users', index, 'user', 'auth-provider', 'config']);
    if (isMap(config)) text = withValue(text, config as YAMLMap.Parsed, key, token);
    if (readProviderConfig(context, text)[key] !== token)
      throw new Error(
        'its tokens come through a YAML alias, so new ones could not be stored; write them out',
      );
  }
  return text;
}

function withValue(text: string, map: YAMLMap.Parsed, name: string, value: string): string {
  const pair = map.items.find(({ key }) => isScalar(key) && key.value === name);
  const colonValue = `: ${JSON.stringify(value)}`;
  if (pair) {
    const end = text.slice(0, (pair.value ?? pair.key).range[1]).trimEnd().length;
    return text.slice(0, pair.key.range[1]) + colonValue + text.slice(end);
  }
  const start = map.items[0]?.key.range[0];
  const before = text.slice(0, start);
  const separator = map.flow ? ', ' : (/\r?\n *$/.exec(before)?.[0] ?? '');
  return `${before}"${name}"${colonValue}${separator}${text.slice(start)}`;
}
