import { pino } from 'pino';
import { Registrar, type RegistrarOptions } from '../../src/registration/registrar.js';

/** One that keeps the validating configuration of the default instance, and logs nothing. */
export const registrarWith = (options: Omit<RegistrarOptions, 'instance' | 'phase' | 'log'>): Registrar =>
  new Registrar({ ...options, instance: 'scopegate', phase: 'validate', log: pino({ enabled: false }) });
