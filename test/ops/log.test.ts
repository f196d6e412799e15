import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { Writable } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { createLog, logCounts, MAX_BUFFERED } from '../../src/ops/log.js';
import { eventually } from '../support/eventually.js';
import { denyBad } from '../support/fleet.js';
import { freePort } from '../support/processes.js';
import { CLI, Replica, writeFiles } from '../support/replica.js';

function logged(isTTY) {
  let output = '';
  const stream = new Writable({ write: (text, _, done) => ((output += text), done()) });
  createLog('info', Object.assign(stream, { isTTY })).info(
    { user: 'a\nb\u001b[2J\u009b', rules: ['r'] },
    'denied',
  );
  return output;
}

test('JSON when not on a terminal', () => {
  expect(JSON.parse(logged(false))).toMatchObject({ level: 'info', msg: 'denied', rules: ['r'] });
});

test("one readable line on a terminal, in which users' text stays text", () => {
  const line = logged(true)
    .replaceAll('\u001b', '^')
    .replace(/\^\[\d+m/g, '');
  expect(line.slice(9)).toBe('info  denied user="a\\nb\\u001b[2J?" rules=["r"]\n');
});

test('a stalled reader loses lines beyond a bounded buffer, and is told how many when it is back', async () => {
  const lines = [];
  let resume;
  const stream = new Writable({
    write: (text, _, done) => (lines.push(JSON.parse(text)) === 1 ? (resume = done) : done()),
  });
  const [log, before] = [createLog('info', stream), logCounts.dropped];
  for (let line = 0; line < 5000; line++) log.info('x'.repeat(1000));
  expect(stream.writableLength).toBeLessThan(MAX_BUFFERED + 1100);
  resume();
  await eventually(() => lines.at(-1).level === 'warn');
  const lost = 5000 - (lines.length - 1);
  expect([lines.at(-1).lines, logCounts.dropped - before]).toEqual([lost, lost]);
});

describe.concurrent('a replica goes on judging, counts what it drops, and shuts down', () => {
  const dir = writeFiles({
    'scopegate.yaml': { policies: ['policies.yaml'], server: { drainSeconds: 0 } },
    'policies.yaml': denyBad('no-bad'),
    'cluster/shop.yaml': { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } },
  });
  const subject = { version: 'v1', kind: 'ConfigMap', resource: 'configmaps' };
  const long = 'x'.repeat(5000);
  const request = {
    uid: 'u',
    kind: subject,
    resource: subject,
    operation: 'CREATE',
    namespace: 'shop',
    userInfo: { username: long },
    object: { metadata: { name: long, labels: { bad: 'yes' } } },
  };

  async function survives(stdout, { onTestFinished }) {
    const [port, ops] = [await freePort(), await freePort()];
    const files = ['--config', join(dir, 'scopegate.yaml'), '--cluster-dir', join(dir, 'cluster')];
    const child = spawn(process.execPath, [CLI, 'serve', ...files, `--port=${port}`, `--ops-port=${ops}`], {
      stdio: ['ignore', stdout, 'inherit'],
    });
    onTestFinished(() => void child.kill('SIGKILL'));
    const exited = once(child, 'exit');
    const replica = new Replica(undefined, port, `http://127.0.0.1:${ops}`);
    await eventually(() => replica.isReady(), 60_000);
    const review = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request };
    while ((await replica.metric('scopegate_log_lines_dropped_total')) === 0) {
      for (let sent = 0; sent < 20; sent++)
        expect((await replica.post('/validate', review)).body.response.allowed).toBe(false);
    }
    child.kill('SIGTERM');
    expect(await exited).toEqual([0, null]);
  }

  test('when nobody reads its log', (context) => survives('pipe', context));

  test.skipIf(!existsSync('/dev/full'))('when its log goes to a full disk', (context) =>
    survives(openSync('/dev/full', 'w'), context),
  );
});
