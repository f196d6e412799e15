import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:tls';
import { sleep } from '../../src/runtime/clock.js';
import { eventually } from '../../test/support/eventually.js';
import { flood } from './flood.js';
import { now, type FaultKind, type History } from './history.js';
import type { Random } from './random.js';
import { OWN, PATIENCE_MS, type Member, type Rig } from './rig.js';
import type { Vendor } from './vendor.js';
import { storePolicies } from './workload.js';

/** After a kill, for the API server to see its idle connections close. */
const CLOSING_MS = 250;
const TLS_SECRET = `/api/v1/namespaces/${OWN}/secrets/scopegate-tls`;

/** Each method makes one fault, records its window, and resolves when the installation is whole again. */
export class Faults implements Record<FaultKind, (random: Random) => Promise<void>> {
  constructor(
    private readonly rig: Rig,
    private readonly history: History,
    private readonly vendor: Vendor,
    /** Lives until the final outage, so that growth has time to show. */
    private readonly elder: Member,
  ) {}

  async kill(random: Random): Promise<void> {
    const other = random.pick(this.mortals());
    const leader = await this.rig.leader();
    const stop = await this.rig.retire(leader && leader !== this.elder ? leader : other);
    await this.window('kill', async () => {
      await stop('SIGKILL');
      await this.rig.balancer.probe();
      await sleep(CLOSING_MS);
    });
    await this.rig.add();
  }

  /** As a Deployment does it: the new one is ready before the old one is told to stop. */
  roll(): Promise<void> {
    return this.window('roll', async () => {
      for (const member of this.mortals()) {
        await this.rig.add();
        const code = await (await this.rig.retire(member))('SIGTERM');
        if (code !== 0) this.history.incidents.push(`a replica exited with ${code} after SIGTERM`);
      }
    });
  }

  /** Without this the elder, once it led, would lead for ever. */
  async depose(): Promise<void> {
    const leader = await eventually(async () => (await this.rig.leader()) ?? false, PATIENCE_MS);
    if (!leader) return;
    await this.window('depose', async () => {
      leader.link.intercept = (request, response) =>
        Boolean(request.url?.includes('/leases') && response.destroy());
      await eventually(async () => ![leader, undefined].includes(await this.rig.leader()), PATIENCE_MS);
      leader.link.intercept = undefined;
    });
  }

  policies(random: Random): Promise<void> {
    const changes = Array.from(
      { length: 5 },
      () => [Math.floor(random.between(1, 1e6)), random.chance(0.3)] as const,
    );
    return this.window('policies', async () => {
      for (const [turn, broken] of changes) {
        await eventually(() => storePolicies(this.rig.plane, turn, broken), PATIENCE_MS);
        await sleep(400);
      }
    });
  }

  /** Some stalls outlast a watch's deadline, and most go unnoticed. */
  stall(random: Random): Promise<void> {
    const members = this.some(random);
    const ms = random.chance(0.25) ? random.between(20_000, 28_000) : random.between(2000, 8000);
    return this.window('stall', async () => {
      for (const { link } of members) link.stallWatches();
      await sleep(ms);
      for (const { link } of members) link.resumeWatches();
    });
  }

  cut(random: Random): Promise<void> {
    const members = this.some(random);
    return this.window('cut', async () => {
      for (let cuts = 0; cuts < 3; cuts++) {
        for (const { link } of members) link.cutWatches();
        await sleep(random.between(200, 1000));
      }
    });
  }

  restart(): Promise<void> {
    return this.window('restart', async () => {
      await this.rig.plane.stopApiServer();
      await this.rig.plane.startApiServer();
    });
  }

  /** Deletes or spoils the Secret, and waits until every replica serves a certificate from a new CA. */
  async rotate(random: Random): Promise<void> {
    const { plane, members } = this.rig;
    const spoilt = Object.fromEntries(
      ['ca.crt', 'ca.key', 'tls.crt', 'tls.key'].map((it) => [it, btoa('?')]),
    );
    const old = (await plane.get(TLS_SECRET)).data['ca.crt'];
    await this.window('rotate', async () => {
      if (random.chance(0.5)) await plane.must('DELETE', TLS_SECRET);
      else await plane.must('PATCH', TLS_SECRET, { data: spoilt });
      await eventually(async () => {
        const ca = (await plane.get(TLS_SECRET)).data['ca.crt'];
        if (ca === old) throw new Error('no new CA was issued');
        const { publicKey } = new X509Certificate(atob(ca));
        for (const member of members)
          if (!(await servedBy(member))?.verify(publicKey)) throw new Error('a replica serves the old CA');
      }, PATIENCE_MS);
    });
  }

  license(random: Random): Promise<void> {
    const next = random.pick(['full', 'basic', 'expired', 'none'] as const);
    const edition = this.vendor.installed === 'full' ? next : 'full';
    return this.window('license', async () => {
      const began = now();
      await this.vendor.install(this.rig.plane, edition);
      this.history.licenses.push({ began, ended: now(), on: edition === 'full' });
      // Only so that the window has writes to show: it excuses nothing.
      await sleep(1000);
    });
  }

  flood(random: Random): Promise<void> {
    return this.window('flood', () => flood(this.rig.plane, this.history, random));
  }

  /** It ends when the first new replica is ready. */
  async outage(): Promise<void> {
    const stops = await Promise.all([...this.rig.members].map((member) => this.rig.retire(member)));
    let starting: Promise<Member>[] = [];
    await this.window('outage', async () => {
      await Promise.all(stops.map((stop) => stop('SIGKILL')));
      await sleep(3000);
      starting = stops.map(() => this.rig.add());
      await Promise.race(starting);
    });
    await Promise.all(starting);
  }

  private mortals(): Member[] {
    return [...this.rig.members].filter((member) => member !== this.elder);
  }

  /** One replica, or all. */
  private some(random: Random): Member[] {
    const all = [...this.rig.members];
    const one = random.pick(all);
    return random.chance(0.5) ? all : [one];
  }

  private async window(kind: FaultKind, fault: () => Promise<void>): Promise<void> {
    const began = now();
    try {
      await fault();
    } finally {
      this.history.faults.push({ kind, began, ended: now() });
    }
  }
}

async function servedBy({ replica }: Member): Promise<X509Certificate | undefined> {
  const socket = connect({ host: '127.0.0.1', port: replica.port, rejectUnauthorized: false });
  try {
    await once(socket, 'secureConnect');
    return socket.getPeerX509Certificate();
  } finally {
    socket.destroy();
  }
}
