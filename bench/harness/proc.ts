import { readdirSync, readFileSync } from 'node:fs';

/** Time on a CPU, user and system, over all threads. `stat` would give it only in steps of 10 ms. */
export function cpuMicros(pid: number): number {
  const nanos = readdirSync(`/proc/${pid}/task`).map((thread) =>
    parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8')),
  );
  return nanos.reduce((sum, value) => sum + value) / 1000;
}

function megabytes(pid: number, field: string): number {
  const kib = new RegExp(`^${field}:\\s+(\\d+)`, 'm').exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1];
  if (kib === undefined) throw new Error(`process ${pid} has exited`);
  return (Number(kib) * 1024) / 1e6;
}

export const rssMb = (pid: number): number => megabytes(pid, 'VmRSS');

/** The kernel's high-water mark since the process started, so no spike falls between samples. */
export const peakRssMb = (pid: number): number => megabytes(pid, 'VmHWM');
