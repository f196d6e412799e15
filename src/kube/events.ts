import { createHash } from 'node:crypto';
import type { Logger } from 'pino';
import { messageOf } from '../runtime/errors.js';
import type { KubeObject } from '../runtime/object.js';
import type { ApiServer } from './api-server.js';
import type { ReadOptions } from './cluster.js';
import { ignoring } from './http.js';
import { INSTANCE_LABEL } from './names.js';
import { builtIn } from './resources.js';

const EVENTS = builtIn('v1', 'Event');

export interface Event {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

export type Recorder = (about: KubeObject, event: Event) => Promise<void>;

/**
 * Records Events; a failure is logged, never thrown. An Event's name derives from its content, so a
 * repeat raises its count. One within `quietMs` of the last is dropped, whichever leader wrote that.
 */
export function recorder(
  api: ApiServer,
  instance: string,
  log: Logger,
  options: ReadOptions,
  quietMs = 0,
): Recorder {
  return async ({ apiVersion, kind, metadata }, { type, reason, message }) => {
    // A Namespace's Events go inside it, where its tenant can read them.
    const namespace = metadata.namespace ?? (kind === 'Namespace' ? metadata.name : undefined);
    const involvedObject = { apiVersion, kind, namespace, name: metadata.name, uid: metadata.uid };
    const digest = createHash('sha256')
      .update(JSON.stringify([involvedObject, reason, message]))
      .digest('hex');
    const name = { namespace: namespace ?? 'default', name: `${instance}.${digest.slice(0, 24)}` };
    const now = new Date(api.clock.now()).toISOString();
    const event = {
      metadata: { ...name, labels: { [INSTANCE_LABEL]: instance } },
      involvedObject,
      type,
      reason,
      message: message.slice(0, 1024),
      source: { component: instance },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    };
    try {
      // Reading first keeps a suppressed repeat from counting as a write.
      const known = quietMs > 0 ? await api.get(EVENTS, name, options) : undefined;
      if (!known && (await api.create(EVENTS, event, options).catch(ignoring(409)))) return;
      const last = known ?? (await api.get(EVENTS, name, options));
      if (!last || api.clock.now() - Date.parse(String(last.lastTimestamp)) < quietMs) return;
      await api.merge(EVENTS, name, { count: Number(last.count) + 1, lastTimestamp: now }, options);
    } catch (error) {
      if (!options.signal?.aborted)
        log.warn({ reason, namespace, problem: messageOf(error) }, 'Event not recorded');
    }
  };
}
