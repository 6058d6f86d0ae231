// Follows tape's tests as objects. Its TAP names no files, and says nothing of the tests that an exception keeps from running.
'use strict';
const log = require('./log.cjs');

const records = [];
const uncaught = [];
let hasBegun = false;

/** The project's files on the stack, innermost first. */
function callingFiles() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (error, frames) => frames, stackTraceLimit: 30 });
  const frames = new Error().stack;
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const names = frames.map((frame) => frame.getFileName() ?? '');
  const files = names.map((name) => (name.startsWith('file:') ? require('node:url').fileURLToPath(name) : name));
  return files.filter((file) => file.startsWith('/') && !file.includes('/node_modules/') && !file.startsWith(__dirname));
}

function follow(test, results, file, above) {
  const record = { test, results, file, above, path: [...(above?.path ?? []), String(test.name)], failures: [] };
  records.push(record);
  test.once('prerun', () => (record.started = true));
  test.once('end', () => (record.ended = true));
  test.on('test', (subtest) => follow(subtest, results, file, record));
  test.on('result', (result) => {
    if (typeof result === 'string') return;
    record[result.skip || result.todo ? 'excused' : 'counted'] = true;
    if (result.ok || result.skip || result.todo) return;
    const values = 'actual' in result ? `\nexpected: ${log.describe(result.expected)}\nactual: ${log.describe(result.actual)}` : '';
    record.failures.push(`${result.name}${values}\n${result.error?.stack ?? ''}`);
  });
}

function statusOf({ test, results, above, failures, ended, counted, excused }) {
  if (failures.length) return 'failed';
  if (test._skip || (!above && results._only && results._only !== test)) return 'skipped';
  if (!ended) return 'lost';
  return excused && !counted ? 'skipped' : 'passed';
}

function finish() {
  const running = records.findLast((record) => record.started && !record.ended);
  running?.failures.push(...uncaught);
  for (const record of records) {
    const { file, path, failures } = record;
    log.test(file, path, [statusOf(record)], failures.join('\n'));
    // Tape goes on after a failed assertion. Each counts, so that an old failure cannot hide a new one.
    failures.slice(1).forEach((failure, at) => log.error(file, [...path, `failure ${at + 2}`], failure));
  }
  if (uncaught.length && !records.some((record) => record.started)) log.loadError(process.cwd(), uncaught.join('\n'));
  else if (uncaught.length && !running) log.error('', ['tape'], uncaught.join('\n'));
  else if (running) log.loadError(running.file ?? process.cwd(), ['The process ended before its tests did.', ...uncaught].join('\n'));
  log.end();
}

exports.attach = (Results) => {
  if (!process.env.MINI_ORK_NODE_REQUEST && !process.env.NODE_TEST_CONTEXT) return;
  process.on('uncaughtExceptionMonitor', (error) => uncaught.push(log.describe(error)));
  log.atExit(() => {
    if (hasBegun) finish();
    else if (uncaught.length) log.loadError(process.cwd(), uncaught.join('\n'));
  });
  const { push } = Results.prototype;
  Results.prototype.push = function (test) {
    if (!hasBegun) {
      hasBegun = true;
      log.claim();
      log.begin('tape', process.cwd());
    }
    const files = callingFiles();
    // An exception in a test that was not selected would end the process before those that were.
    if (log.files && files.length && !(files.some(log.wantsFile) && log.wantsTitle(String(test.name)))) {
      log.narrowed();
      return test.end();
    }
    follow(test, this, files[0]);
    return push.call(this, test);
  };
};
