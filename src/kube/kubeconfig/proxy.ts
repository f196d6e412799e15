import { BlockList, isIP } from 'node:net';
import { InputError } from '../../runtime/errors.js';

const NEVER_PROXIED = ['127.0.0.0/8', '::1'];

/** The proxy that kubectl would use for `server`: the cluster's `proxy-url`, or else the environment's. */
export function proxyFor(
  server: URL,
  proxyUrl: string | null | undefined,
  env: NodeJS.ProcessEnv,
): string | undefined {
  if (proxyUrl) return checked(proxyUrl, 'proxy-url');
  const variable = (name: string): string => env[name] || env[name.toLowerCase()] || '';
  const secure = server.protocol === 'https:';
  const name = secure ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const proxy = variable(name);
  const host = server.hostname.replace(/^\[|\]$/g, '');
  const port = server.port || (secure ? '443' : '80');
  const direct = [...NEVER_PROXIED, ...variable('NO_PROXY').toLowerCase().split(',')];
  if (!proxy || host === 'localhost' || direct.some((entry) => covers(entry.trim(), host, port)))
    return undefined;
  return checked(proxy.includes('://') ? proxy : `http://${proxy}`, name);
}

/** The error leaves the URL out, since it may hold a password. */
function checked(url: string, place: string): string {
  if (/^(?:https?|socks\w*):\/\//.test(url) && URL.canParse(url)) return url;
  throw new InputError(`${place} is not an http://, https:// or socks5:// URL`);
}

/** An entry of NO_PROXY is `*`, a CIDR range, or an address or domain with an optional port. */
function covers(entry: string, host: string, port: string): boolean {
  if (entry === '*') return true;
  const withPort = /^\[(.*)\](?::(\d+))?$/.exec(entry) ?? /^([^:]*):(\d+)$/.exec(entry);
  const [, pattern = entry, onlyPort = port] = withPort ?? [];
  if (!pattern || onlyPort !== port) return false;
  if (isIP(host)) return inRange(host, pattern);
  // With a leading dot, a domain stands only for the names below it.
  const domain = pattern.replace(/^\*\./, '.');
  return host === domain || host.endsWith(domain.startsWith('.') ? domain : `.${domain}`);
}

function inRange(address: string, range: string): boolean {
  const [, network = '', bits] = /^([^/]*)(?:\/(\d+))?$/.exec(range) ?? [];
  const [family, most] = isIP(address) === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  const prefix = Number(bits ?? most);
  if (isIP(network) !== isIP(address) || prefix > most) return false;
  const ranges = new BlockList();
  ranges.addSubnet(network, prefix, family);
  return ranges.check(address, family);
}
