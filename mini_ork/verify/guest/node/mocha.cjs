// Follows mocha's runner, in whichever process and under whichever reporter it runs.
// Every file is loaded even for a selection, because any of them may hold root hooks or set globals.
'use strict';
const { realpathSync } = require('node:fs');
const { resolve } = require('node:path');
const log = require('./log.cjs');

const unloaded = [];
let isRunning = false;
let hasOpenSuites = false;

const real = (file) => (file ? realpathSync(resolve(file)) : '');
const testsOf = (suite) => [...suite.tests, ...suite.suites.flatMap(testsOf)];

/** Tests that a `before` hook declares cannot be listed without running the suite. */
const DECLARES = /(?<![.\w])(it|specify|test|describe|context|suite)\(|\.add(Test|Suite)\(/;
const declaresLate = (suite) => suite._beforeAll.some((hook) => DECLARES.test(hook.body)) || suite.suites.some(declaresLate);

/** A file that throws inside `describe` leaves that suite open around the next files, so theirs alone count. */
function titles(test) {
  const path = [test.title];
  for (let suite = test.parent; suite && !suite.root; suite = suite.parent) {
    if (!hasOpenSuites || suite.file === test.file) path.unshift(suite.title);
  }
  return path;
}

/** One file that does not load would keep all the others from running. */
function loadOneByOne(Mocha) {
  const { loadFiles, loadFilesAsync } = Mocha.prototype;
  const failed = (file, error) => {
    hasOpenSuites = true;
    unloaded.push({ file: real(file), output: log.describe(error) });
  };
  Mocha.prototype.loadFiles = function (done) {
    if (isRunning) return loadFiles.apply(this, arguments);
    const { files } = this;
    for (const file of files) {
      this.files = [file];
      try {
        loadFiles.call(this);
      } catch (error) {
        failed(file, error);
      }
    }
    this.files = files;
    return done?.();
  };
  if (!loadFilesAsync) return;
  Mocha.prototype.loadFilesAsync = async function (...options) {
    if (isRunning) return loadFilesAsync.apply(this, options);
    const { files } = this;
    for (const file of files) {
      this.files = [file];
      await loadFilesAsync.apply(this, options).catch((error) => failed(file, error));
    }
    this.files = files;
  };
}

function prune(suite, keep) {
  suite._bail = false;
  suite.tests = suite.tests.filter(keep);
  suite.suites.forEach((each) => prune(each, keep));
}

class Run {
  constructor(runner) {
    this.runner = runner;
    this.records = new Map();
    this.errors = [];
    testsOf(runner.suite).forEach((test) => this.recordOf(test));
    this.isLoaded = true;
  }

  recordOf(test) {
    if (!this.records.has(test)) {
      const file = this.isLoaded ? '' : real(test.file); // Mocha gives a hook's tests to the file that it loaded last.
      this.records.set(test, { file, path: titles(test), attempts: [], output: '', idle: 'skipped' });
    }
    return this.records.get(test);
  }

  /** Mocha has applied `.only` by now. The tests that are left, and match any --grep, are due. */
  select() {
    const { runner } = this;
    const runsAll = declaresLate(runner.suite);
    prune(runner.suite, (test) => {
      const record = this.recordOf(test);
      if (runner._grep && runner._grep.test(test.fullTitle()) === Boolean(runner._invert)) return true;
      const wanted = log.wantsFile(record.file) && (runsAll || log.wantsTitle(test.title));
      if (!test.isPending()) record.idle = wanted ? 'lost' : 'not run';
      if (!wanted) this.isNarrowed = true;
      return wanted;
    });
    if (this.isNarrowed) log.narrowed();
  }

  follow() {
    const { runner } = this;
    runner.prependListener('start', () => this.select());
    runner.on('test', (test) => {
      if (test.currentRetry?.()) this.records.set(test, this.current); // A retry runs a copy of the test.
      this.current = this.recordOf(test);
    });
    runner.on('pending', (test) => test.type === 'test' && (this.recordOf(test).attempts = ['skipped']));
    runner.on('pass', (test) => (this.recordOf(test).attempts = test.currentRetry?.() ? ['failed', 'passed'] : ['passed']));
    runner.on('retry', (test, error) => (this.recordOf(test).output = log.describe(error)));
    runner.on('fail', (runnable, error) => this.failed(runnable, log.describe(error)));
    runner.on('end', () => this.finish());
    log.atExit(() => this.finish());
  }

  failed(runnable, output) {
    if (runnable.type === 'test') {
      Object.assign(this.recordOf(runnable), { attempts: ['failed'], output });
    } else {
      const path = runnable.parent ? titles(runnable) : [runnable.title];
      path.push(path.pop().replace(/ (?:for|in) ".*"$/s, ''));
      this.errors.push([real(runnable.file), path, output]);
      const abandoned = runnable.type === 'hook' ? testsOf(runnable.parent).map((test) => this.recordOf(test)) : [];
      for (const record of abandoned.filter((each) => !each.attempts.length && each.idle === 'lost')) {
        Object.assign(record, { idle: 'failed', output });
      }
    }
    if (!isRunning) log.error('', ['mocha', 'after the last test'], output);
  }

  finish() {
    if (this.finished) return;
    this.finished = true;
    isRunning = false;
    for (const { file, path, attempts, idle, output } of new Set(this.records.values())) {
      log.test(file, path, attempts.length ? attempts : [idle], output);
    }
    this.errors.forEach((error) => log.error(...error));
    log.end();
  }
}

exports.attach = (Mocha) => {
  loadOneByOne(Mocha);
  const { run } = Mocha.Runner.prototype;
  Mocha.Runner.prototype.run = function (...options) {
    if (isRunning) return run.apply(this, options); // A test of the project's is running mocha itself.
    isRunning = true;
    log.claim();
    log.begin('mocha', process.cwd());
    new Run(this).follow();
    for (const { file, output } of unloaded.splice(0).filter((each) => log.wantsFile(each.file))) {
      log.loadError(file, output);
      process.stderr.write(`${output}\n`);
      this.failures += 1;
    }
    return run.apply(this, options);
  };
};
