import { writeFileSync } from 'node:fs';
import { Command } from 'commander';
import { format, resolveConfig } from 'prettier';
import { schemas } from './schemas.js';

new Command('npm run schema --')
  .description("Rewrites config.schema.json, and what the chart's values.schema.json shares with it.")
  .parse();

for (const [file, schema] of Object.entries(schemas())) {
  const options = { ...(await resolveConfig(file)), filepath: file };
  writeFileSync(file, await format(JSON.stringify(schema), options));
}
