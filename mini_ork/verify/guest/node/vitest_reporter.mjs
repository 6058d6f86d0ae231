// Vitest loads a reporter through Vite. Going through `require` reaches the state that the preload set up.
import { createRequire } from 'node:module';

export default createRequire(import.meta.url)('./vitest.cjs').Reporter;
