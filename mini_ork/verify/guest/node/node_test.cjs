// Reads node:test's results in the process that runs the tests. A reporter would not do: a command may name its own,
// and what a file reports to `node --test` is dropped without a failure when the file calls process.exit(0).
'use strict';
const { createHook } = require('node:async_hooks');
const { ChildProcess } = require('node:child_process');
const { existsSync, readFileSync, realpathSync } = require('node:fs');
const { resolve } = require('node:path');
const { fileURLToPath } = require('node:url');
const log = require('./log.cjs');

const LATE_ERROR = /^(?:Warning|Error): .*asynchronous activity/;
const IMPORTS_RUNNER = /['"](?:node:test|tape)['"]/;

/** The runner starts a process for each file that it found, so leaving some out can never widen its command. */
function skipUnwantedFiles() {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    const has = (name) => options.envPairs?.some((pair) => pair.startsWith(`${name}=`));
    if (has('NODE_TEST_CONTEXT') && has('MINI_ORK_NODE_REQUEST')) {
      const file = resolve(String(options.cwd ?? '.'), options.args.at(-1));
      if (existsSync(file) && !log.wantsFile(realpathSync(file))) {
        log.narrowed();
        return spawn.call(this, { ...options, ...log.NOTHING });
      }
    }
    return spawn.call(this, options);
  };
}

const isSuite = (test) => test.reportedType === 'suite' || test.constructor.name === 'Suite';
const titles = (test) => (test.parent ? [...titles(test.parent), String(test.name)] : []);
const failure = (test) => log.describe(test.error?.cause ?? test.error ?? '');
const hasFailed = (test) => Boolean(test.endTime) && !test.passed && !test.isTodo && !test.skipped;

/** Since Node 22, a test that `only` or a pattern leaves out is `filtered`, and passes or never ends. */
function statusOf(test) {
  for (let each = test; each; each = each.parent) {
    if (each.isTodo || each.skipped || each.filtered || (each.expectFailure && each.passed)) return 'skipped';
  }
  if (!test.endTime) return 'lost';
  return test.passed ? 'passed' : 'failed';
}

/** Where the outermost test around this one is written, for a script that imports several test files. */
function declaringFile(test) {
  if (test.parent.parent) return declaringFile(test.parent);
  const file = test.loc?.file?.startsWith('file:') ? fileURLToPath(test.loc.file) : test.loc?.file;
  return file?.startsWith('/') && !file.includes('/node_modules/') ? file : null;
}

class Process {
  constructor(main) {
    this.main = main;
    this.isChild = Boolean(process.env.NODE_TEST_CONTEXT);
    this.resources = [];
    this.uncaught = [];
    this.begun = false;
  }

  begin() {
    if (this.begun) return;
    this.begun = true;
    log.claim();
    log.begin('node:test', this.isChild ? this.main : process.cwd());
  }

  watch() {
    if (this.isChild) this.begin();
    const init = (id, type, trigger, resource) => {
      if (type !== 'Test' || resource.constructor.name === 'FileTest') return;
      // The first is the root, which a script that only calls run() has too.
      if (this.resources.push(resource) > 1) this.begin();
    };
    createHook({ init }).enable();
    process.on('uncaughtExceptionMonitor', (error) => {
      this.uncaught.push(log.describe(error));
      if (this.begun) log.crash(this.uncaught.at(-1));
    });
    log.atExit((code) => this.finish(code));
  }

  usesRunner() {
    return Boolean(this.main) && IMPORTS_RUNNER.test(readFileSync(this.main, 'utf8'));
  }

  finish(code) {
    const tests = this.resources.filter((test) => test.parent);
    if (tests.length) {
      this.report(tests, code);
    } else if (this.isChild) {
      this.reportPlainScript(code);
    } else if (this.uncaught.length && this.usesRunner() && !log.hasTests()) {
      log.loadError(process.cwd(), this.uncaught.join('\n'));
    }
    if (this.begun) log.end();
  }

  /** To `node --test`, a file that declares no test is one test. */
  reportPlainScript(code) {
    if (log.hasTests()) return;
    if (code || process.exitCode) log.loadError(this.main, this.uncaught.join('\n'));
    else if (!this.usesRunner()) log.test(this.main, [], ['passed']);
  }

  report(tests, code) {
    const withFailedChild = new Set(tests.filter(hasFailed).map((test) => test.parent));
    let unloaded = '';
    for (const test of tests) {
      const file = this.isChild ? this.main : (declaringFile(test) ?? this.main);
      const failsItself = hasFailed(test) && test.error?.failureType !== 'subtestsFailed';
      if (!isSuite(test)) log.test(file, titles(test), [statusOf(test)], failure(test) || (test.message ?? ''));
      if (failsItself && isSuite(test) && test.error?.failureType === 'testCodeFailure') log.loadError(file, failure(test));
      else if (failsItself && (isSuite(test) || withFailedChild.has(test))) log.error(file, titles(test), failure(test));
      if (statusOf(test) === 'lost') unloaded = 'The process ended before its tests did.';
    }
    const root = this.resources[0];
    const late = (root.diagnostics ?? []).filter((text) => LATE_ERROR.test(text));
    const errors = [...late, ...(root.error && root.error.failureType !== 'subtestsFailed' ? [failure(root)] : [])];
    const died = this.uncaught.length && !late.length && (code || process.exitCode) && !tests.some(hasFailed);
    if (unloaded || died) log.loadError(this.isChild ? this.main : process.cwd(), [unloaded, ...this.uncaught].join('\n'));
    else if (errors.length) log.error(this.main, [], errors.join('\n'));
    else if ((code || process.exitCode) && !tests.some(hasFailed)) log.error(this.main, [], 'The process failed.');
  }
}

exports.attach = (main) => {
  if (log.files) skipUnwantedFiles();
  const isRunner = process.execArgv.includes('--test') && !process.env.NODE_TEST_CONTEXT;
  const isInProcess = process.execArgv.some((word) => /^(?:--(?:experimental-)?test-isolation=)?none$/.test(word));
  const isProjectScript = main && !main.includes('/node_modules/');
  if (isRunner ? isInProcess : isProjectScript) new Process(main).watch();
};
