import { setTimeout as sleep } from 'node:timers/promises';
import { Connection } from './connection.js';
import { percentile, spread, table } from './figures.js';
import { cpuMicros, rssMb } from './proc.js';
import type { Server } from './servers.js';
import { range, verify, type Review } from './workload.js';

export interface Load {
  server: Server;
  reviews: Review[];
  /** Default: 16. */
  connections?: number;
  /** Reviews a second, sent on a schedule. Left out, each connection sends as soon as it is answered. */
  rate?: number;
  /** Whether being told to retry is an acceptable answer. */
  mayShed?: boolean;
}

export interface Round {
  /** Reviews that got a verdict. */
  count: number;
  shed: number;
  perSecond: number;
  /** Microseconds a review. */
  cpu: number;
  p50: number;
  p99: number;
  rss: number;
  liveReads: number;
}

interface Answer {
  response?: { uid?: string; allowed?: boolean; status?: { code?: number; message?: string } };
}

/** A round that is too short for the whole list of reviews is carried on by the next. */
const positions = new WeakMap<Load, number>();

/** One round of one load, on connections of its own. It verifies every answer. */
class Sender {
  private readonly connections: Connection[];
  private readonly latencies: number[] = [];
  private shed = 0;
  private seconds = 0;
  private before = { cpu: 0, liveReads: 0 };

  constructor(private readonly load: Load) {
    this.connections = range(load.connections ?? 16).map(() => new Connection(load.server));
  }

  async open(): Promise<void> {
    const { server } = this.load;
    await Promise.all(this.connections.map((connection) => connection.open()));
    this.before = { liveReads: await server.liveReads(), cpu: cpuMicros(server.process.pid) };
  }

  /** For some seconds, or until told to stop. */
  async send(until: number | AbortSignal): Promise<void> {
    const { connections } = this;
    const { rate } = this.load;
    const began = performance.now();
    const stop = typeof until === 'number' ? AbortSignal.timeout(Math.round(until * 1000)) : until;
    await Promise.all(
      connections.map(async (connection, first) => {
        for (let turn = first; !stop.aborted; turn += connections.length) {
          const early = rate ? began + (turn * 1000) / rate - performance.now() : 0;
          if (early > 0) await sleep(early);
          // A review that a slow answer held back has been waiting since it was due.
          await this.exchange(connection, Math.max(-early, 0));
        }
      }),
    );
    this.seconds += (performance.now() - began) / 1000;
  }

  /** The CPU is all that the server has used since `open`, so what it puts off until it is idle counts too. */
  async result(): Promise<Round> {
    const { latencies, shed, before } = this;
    const { server } = this.load;
    const count = latencies.length;
    if (count === 0) throw new Error(`${server.name} judged no review`);
    return {
      count,
      shed,
      perSecond: count / this.seconds,
      cpu: (cpuMicros(server.process.pid) - before.cpu) / count,
      p50: percentile(latencies, 50),
      p99: percentile(latencies, 99),
      rss: rssMb(server.process.pid),
      liveReads: (await server.liveReads()) - before.liveReads,
    };
  }

  close(): void {
    for (const connection of this.connections) connection.close();
  }

  private async exchange(connection: Connection, overdueMs: number): Promise<void> {
    const { server, reviews, mayShed } = this.load;
    const position = positions.get(this.load) ?? 0;
    positions.set(this.load, position + 1);
    const { uid, body, deniedBy } = reviews[position % reviews.length] as Review;
    const sent = performance.now();
    const reply = await connection.post(body);
    const latency = performance.now() - sent + overdueMs;
    const { response } = JSON.parse(reply.body) as Answer;
    if (response?.status?.code === 429 && mayShed) return void this.shed++;
    this.latencies.push(latency);
    if (reply.status !== 200 || response?.uid !== uid)
      throw new Error(`${server.name} did not answer review ${uid}: HTTP ${reply.status} ${reply.body}`);
    verify(server.name, deniedBy, response.allowed, response.status?.message);
  }
}

/** One round for each load. They take turns in an order that rotates, so that the machine's swings fall on all alike. */
async function inTurns(loads: readonly Load[], turns: number, each: number | AbortSignal): Promise<Round[]> {
  const senders = loads.map((load) => new Sender(load));
  try {
    for (const sender of senders) await sender.open();
    for (const turn of range(turns)) for (const sender of rotated(senders, turn)) await sender.send(each);
    return await Promise.all(senders.map((sender) => sender.result()));
  } finally {
    for (const sender of senders) sender.close();
  }
}

/** Sends reviews for some seconds, or until told to stop. */
export const drive = async (load: Load, until: number | AbortSignal): Promise<Round> =>
  (await inTurns([load], 1, until))[0] as Round;

export interface Plan {
  warmUpSeconds: number;
  rounds: number;
  /** Of each load in each round. */
  seconds: number;
  /** How many turns those are cut into, for loads that each have a server of their own. */
  turns?: number;
}

/** A round is long enough to hold its share of garbage collection, and a turn so short that all loads meet one speed. */
export const FINE: Plan = { warmUpSeconds: 12, rounds: 9, seconds: 2, turns: 20 };
/** For a tenth. Only one review in ten is a denial, so V8 takes some 100,000 reviews to optimise that code. */
export const LONG: Plan = { ...FINE, warmUpSeconds: 30, rounds: 15 };
export const QUICK: Plan = { warmUpSeconds: 0.5, rounds: 2, seconds: 0.3 };

export const rotated = <T>(items: readonly T[], by: number): T[] =>
  range(items.length).map((index) => items[(index + by) % items.length] as T);

/** What each round measured, for one load. */
export class Series {
  readonly rounds: Round[] = [];

  constructor(readonly load: Load) {}

  of(measure: keyof Round): number[] {
    return this.rounds.map((round) => round[measure]);
  }
}

export async function interleave<const T extends readonly Load[]>(
  loads: T,
  { warmUpSeconds, rounds, seconds, turns }: Plan,
): Promise<{ [K in keyof T]: Series }> {
  const all = loads.map((load) => new Series(load));
  // A cold server is so slow that the others' connections would time out during its turn.
  for (const load of loads) await drive(load, Math.min(warmUpSeconds, 3));
  // Warming up goes on in rounds. V8 throws optimised code away when a server idles, or first closes a connection.
  const warmUps = Math.ceil(warmUpSeconds / seconds);
  for (const round of range(warmUps + rounds)) {
    const order = rotated(all, round);
    for (const group of turns ? [order] : order.map((series) => [series])) {
      const results = await inTurns(
        group.map(({ load }) => load),
        turns ?? 1,
        seconds / (turns ?? 1),
      );
      if (round >= warmUps) group.forEach((series, at) => series.rounds.push(results[at] as Round));
    }
  }
  return all as { [K in keyof T]: Series };
}

export const costTable = (all: readonly Series[]): string =>
  table(
    ['server', 'CPU per review, µs', 'p50, ms', 'p99, ms', 'reviews a second', 'RSS, MB'],
    all.map((series) => [
      series.load.server.name,
      ...(['cpu', 'p50', 'p99', 'perSecond', 'rss'] as const).map((measure) => spread(series.of(measure))),
    ]),
  );

export function describe(all: readonly Series[], { rounds, seconds }: Plan): string {
  const answers = all.flatMap((series) => series.of('count')).reduce((sum, count) => sum + count);
  return `${rounds} rounds of ${seconds} s each; ${answers.toLocaleString('en')} answers verified.`;
}
