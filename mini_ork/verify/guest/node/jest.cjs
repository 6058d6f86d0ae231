// A reporter for jest, and the options that put it to work.
'use strict';
const log = require('./log.cjs');

const STATUSES = { passed: 'passed', failed: 'failed' };
let isListing = false;

module.exports = class Reporter {
  onRunStart() {
    log.begin('jest', process.cwd());
    if (log.files || isListing) log.narrowed();
  }

  onTestResult({ context }, result) {
    const file = result.testFilePath;
    const project = context.config.displayName?.name ?? context.config.displayName;
    const above = project ? [`[${project}]`] : [];
    for (const test of result.testResults) {
      const idle = isListing && !log.wantsTitle(test.title) ? 'not run' : 'skipped';
      const status = test.failing && test.status === 'passed' ? 'skipped' : (STATUSES[test.status] ?? idle);
      const attempts = status === 'passed' && test.invocations > 1 ? ['failed', status] : [status];
      const output = [...(test.retryReasons ?? []), ...test.failureMessages].join('\n');
      log.test(file, [...above, ...test.ancestorTitles, test.title], attempts, output);
    }
    if (!result.testExecError) return;
    const output = result.failureMessage || log.describe(result.testExecError);
    if (result.testResults.length) log.error(file, above, output);
    else log.loadError(file, output);
  }

  onRunComplete(contexts, results) {
    log.end(results.numTotalTests);
  }

  static attach() {
    log.claim();
    isListing = Boolean(log.titles) && !log.hasOption(/^(?:-t|--testNamePattern|--test-name-pattern)$/);
    log.dropOptions(/^(?:-b|-u|--(?:no-)?(?:bail|ci|watch|watchAll|watch-all|updateSnapshot|update-snapshot))$/);
    // With --ci, a snapshot that was never written fails instead of being written.
    log.addOptions('--ci', '--bail=0', '--watchAll=false', '--reporters=default', `--reporters=${__filename}`);
    if (log.isPartial) {
      log.dropOptions(/^--(?:coverage|collectCoverage|collect-coverage)$/);
      log.addOptions('--coverage=false', '--passWithNoTests');
    }
    if (log.files && !log.hasOption(/^--filter$/)) log.addOptions(`--filter=${__dirname}/jest_filter.cjs`);
    if (isListing) log.addOptions(`--testNamePattern=${log.titlePattern()}`);
  }
};
