// Loaded into each Node process of a test command through NODE_OPTIONS, so that it reaches a runner through any wrapper.
'use strict';
const Module = require('node:module');
const log = require('./log.cjs');

const JEST = /\/(?:jest(?:-cli)?\/bin\/jest|react-scripts\/scripts\/test|craco\/(?:dist\/)?scripts\/test)\.js$/;
const VITEST = /\/vitest\/vitest\.mjs$/;
const NYC = /\/nyc\/bin\/nyc\.js$/;
const C8_REPORT = /\/c8\/lib\/commands\/report\.js$/;
const LIBRARIES = [
  [/\/mocha\/lib\/mocha\.c?js$/, './mocha.cjs'],
  [/\/tape\/lib\/results\.js$/, './tape.cjs'],
];

function watchLibraries() {
  const load = Module.prototype.load;
  Module.prototype.load = function (filename) {
    const result = load.apply(this, arguments);
    for (const [pattern, hook] of LIBRARIES) {
      if (pattern.test(filename)) require(hook).attach(this.exports);
    }
    if (log.isPartial && C8_REPORT.test(filename)) this.exports.outputReport = async () => {};
    return result;
  };
}

if (log.isWanted && require('node:worker_threads').isMainThread) {
  const main = (process.argv[1] && Module._findPath(process.argv[1], null, true)) || '';
  if (JEST.test(main)) {
    require('./jest.cjs').attach();
  } else if (VITEST.test(main)) {
    require('./vitest.cjs').attach();
  } else if (NYC.test(main)) {
    // It stays in the command, because its settings may load a compiler.
    if (log.isPartial) {
      log.dropOptions(/^--check-coverage$/, /^(?:true|false)$/);
      process.argv.splice(2, 0, '--check-coverage=false', '--instrument=false', '--silent=true');
    }
  } else {
    watchLibraries();
    require('./node_test.cjs').attach(main);
  }
}
