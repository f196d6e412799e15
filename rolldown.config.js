import { defineConfig } from 'rolldown';

// The image runs this bundle of dist/. Finding and loading some 700 modules is half the cost of starting a replica.
export default defineConfig({
  // Both in one bundle, so that a user's module imports the classes that the server runs.
  input: { index: 'dist/index.js', 'cli/main': 'dist/cli/main.js' },
  platform: 'node',
  // Node holds the text of all that it loads, and a replica in a pod needs none of these.
  external: ['@kubernetes/client-node', /^@fastify\/.*-compiler$/, 'light-my-request'],
  output: {
    dir: 'bundle',
    // runtime/user-code.ts tells Scopegate's own code by this name.
    chunkFileNames: 'scopegate-chunks/[name].js',
    comments: { legal: true, annotation: false, jsdoc: false },
    // One character outside Latin-1 would double what a file's text takes.
    charset: 'ascii',
  },
});
