import { writeFileSync } from 'node:fs';
import { Command } from 'commander';
import { format, resolveConfig } from 'prettier';
import { z } from 'zod';
import { configSchema } from '../src/config/schema.js';

const FILE = 'config.schema.json';

new Command('npm run schema --')
  .description(`Rewrites ${FILE}, which editors use to check and complete scopegate.yaml.`)
  .parse();

const schema = JSON.stringify(z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7' }));
writeFileSync(FILE, await format(schema, { ...(await resolveConfig(FILE)), filepath: FILE }));
