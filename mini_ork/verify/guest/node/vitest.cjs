// A reporter for vitest, and the options that put it to work.
'use strict';
const { ChildProcess } = require('node:child_process');
const { mkdtempSync } = require('node:fs');
const { tmpdir } = require('node:os');
const log = require('./log.cjs');

const STATUSES = { pass: 'passed', fail: 'failed' };
const wasDue = new Set();
let isListing = false;

const describe = (errors) => (errors ?? []).map((error) => [error.stack || error.message, error.diff].join('\n')).join('\n');
const fileOf = (spec) => spec.moduleId ?? (Array.isArray(spec) ? spec[1] : spec);

/** Vitest calls a test skipped when a failed hook kept it from running. */
function statusOf(test, failedHook) {
  const state = test.result?.state;
  if (state === 'pass' && test.fails) return 'skipped';
  if (state in STATUSES) return STATUSES[state];
  if (failedHook && wasDue.has(test.id)) return 'failed';
  if (state !== 'skip' && state !== 'todo' && test.mode !== 'skip' && test.mode !== 'todo') return 'lost';
  return isListing && !log.wantsTitle(test.name) ? 'not run' : 'skipped';
}

class Reporter {
  constructor() {
    this.due = new Set();
  }

  /** Filters on the command line add to each other, so the files that vitest found are narrowed as it sorts them. */
  onInit(vitest) {
    log.begin('vitest', process.cwd());
    if (log.files || isListing) log.narrowed();
    const { due } = this;
    const { sequence } = vitest.config;
    sequence.sequencer = class extends sequence.sequencer {
      sort(specs) {
        const wanted = specs.filter((spec) => log.wantsFile(fileOf(spec)));
        wanted.forEach((spec) => due.add(fileOf(spec)));
        return super.sort(wanted);
      }
    };
    this.vitest = vitest;
  }

  onCollected(tasks) {
    for (const task of tasks ?? []) {
      if (task.mode === 'run') wasDue.add(task.id);
      this.onCollected(task.tasks);
    }
  }

  onTestModuleCollected(module) {
    this.onCollected([module.task]);
  }

  onFinished() {
    if (this.finished) return;
    this.finished = true;
    const { state } = this.vitest;
    for (const file of state.getFiles().filter((each) => log.wantsFile(each.filepath))) {
      const above = [file.projectName && `[${file.projectName}]`, file.meta?.typecheck && '[types]'].filter(Boolean);
      if (file.result || file.mode !== 'queued') this.due.delete(file.filepath);
      if (file.tasks.length || file.result?.state !== 'fail') this.reportSuite(file, file.filepath, above, '');
      else log.loadError(file.filepath, describe(file.result.errors));
    }
    const errors = state.getUnhandledErrors();
    this.due.forEach((file) => log.loadError(file, describe(errors) || 'No result arrived for this file.'));
    for (const error of errors) log.error(error.VITEST_TEST_PATH ?? '', ['unhandled error'], describe([error]));
    log.end();
  }

  onTestRunEnd() {
    this.onFinished();
  }

  reportSuite(suite, file, path, failedAbove) {
    const own = suite.result?.state === 'fail' ? describe(suite.result.errors) : '';
    const failedHook = (suite.result?.hooks?.beforeAll === 'run' && own) || failedAbove;
    if (own) log.error(file, path, own);
    for (const task of suite.tasks) {
      if (task.tasks) {
        this.reportSuite(task, file, [...path, task.name], failedHook);
      } else {
        const status = statusOf(task, failedHook);
        const attempts = status === 'passed' && task.result.retryCount ? ['failed', status] : [status];
        log.test(file, [...path, task.name], attempts, describe(task.result?.errors) || failedHook);
      }
    }
  }
}

/**
 * For --typecheck, vitest has the compiler keep its state inside vitest's own package, which is read-only here.
 * It finds type tests by parsing them, so a bare listing needs no compiler.
 */
function adjustTypeChecker() {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    const at = options.args.indexOf('--tsBuildInfoFile');
    if (at < 0) return spawn.call(this, options);
    if (isListing && !log.titles.size) return spawn.call(this, { ...options, ...log.NOTHING });
    options.args[at + 1] = `${mkdtempSync(`${tmpdir()}/vitest-`)}/tsconfig.tsbuildinfo`;
    return spawn.call(this, options);
  };
}

function attach() {
  log.claim();
  adjustTypeChecker();
  if (/^(?:bench|list|init)$/.test(process.argv[2])) return;
  if (/^(?:watch|dev)$/.test(process.argv[2])) process.argv[2] = 'run';
  isListing = Boolean(log.titles) && !log.hasOption(/^(?:-t|--testNamePattern|--test-name-pattern)$/);
  log.dropOptions(/^(?:-w|-u|--(?:no-)?(?:bail|watch|run|update|ui|cache))$/);
  process.env.CI ||= 'true'; // A snapshot that was never written then fails, instead of being written.
  log.addOptions('--run', '--bail=0', '--no-cache', '--reporter=default', `--reporter=${__dirname}/vitest_reporter.mjs`);
  if (log.isPartial) {
    log.dropOptions(/^--(?:coverage|coverage\.enabled|passWithNoTests|pass-with-no-tests)$/);
    log.addOptions('--coverage.enabled=false', '--passWithNoTests');
  }
  if (isListing) log.addOptions(`--testNamePattern=${log.titlePattern()}`);
}

module.exports = { attach, Reporter };
