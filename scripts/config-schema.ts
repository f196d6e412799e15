// `npm run schema`: rewrites config.schema.json, which editors use to check and complete scopegate.yaml.
import { writeFileSync } from 'node:fs';
import { z } from 'zod';
import { configSchema } from '../src/config/schema.js';

writeFileSync(
  'config.schema.json',
  JSON.stringify(z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7' })),
);
