// What the hooks share: the judge's request, and the log of JSON lines that runners/javascript.py reads.
// Lines are written at once and by functions taken before any test ran, so an exit or a mock cannot lose them.
'use strict';
const { openSync, readFileSync, writeSync } = require('node:fs');
const { inspect } = require('node:util');
const { stringify } = JSON;

const requestFile = process.env.MINI_ORK_NODE_REQUEST;
const request = requestFile ? JSON.parse(readFileSync(requestFile, 'utf8')) : {};
const files = request.files ? new Set(request.files) : null;
const titles = request.titles ? new Set(request.titles) : null;
const name = `${request.reports}/node-${String(process.hrtime.bigint()).padStart(20, '0')}-${process.pid}.jsonl`;
const atExit = [];
let descriptor;
let hasTests = false;

const wellFormed = (key, value) => (typeof value === 'string' ? Buffer.from(value).toString() : value);

function write(event, fields) {
  hasTests ||= event === 'test';
  descriptor ??= openSync(name, 'a');
  writeSync(descriptor, `${stringify({ event, ...fields }, wellFormed)}\n`);
}

module.exports = {
  NOTHING: { file: '/bin/sh', args: ['sh', '-c', ':'] }, // To spawn in place of a process that is not needed.
  isWanted: Boolean(requestFile),
  isPartial: !request.whole,
  files,
  titles,
  wantsFile: (file) => !files || !file || files.has(file),
  wantsTitle: (title) => !titles || titles.has(title),

  hasTests: () => hasTests,

  /** Calls back ahead of a runner's own exit handler, which may exit again. The last one registered is first. */
  atExit(callback) {
    if (atExit.unshift(callback) > 1) return;
    process.prependListener('exit', (code) => atExit.splice(0).forEach((each) => each(code)));
  },

  /** Keeps the processes that tests start from being taken for part of the suite. */
  claim() {
    delete process.env.MINI_ORK_NODE_REQUEST;
  },

  /** Each `begin` needs its `end`. `total` is the runner's own count of the tests reported since. */
  begin: (runner, file) => write('begin', { runner, file }),
  end: (total) => write('end', { total }),
  /** Says that the selection left some tests out. */
  narrowed: () => write('narrowed'),
  test: (file, path, attempts, output = '') => write('test', { file, path, attempts, output }),
  /** A file or folder whose tests could not all be declared. */
  loadError: (file, output) => write('load', { file, output }),
  /** An uncaught exception, in case the process dies of it before its `end`. */
  crash: (output) => write('crash', { output }),
  /** A failure that belongs to no one test. */
  error: (file, path, output) => write('error', { file, path, output }),

  describe: (error) => (typeof error === 'string' ? error : inspect(error, { depth: 4 })),

  /** Removes options from the command line, with their values where `takesValue` matches the next word. */
  dropOptions(names, takesValue = /^(?:true|false|\d+)$/) {
    const { argv } = process;
    for (let at = argv.length - 1; at > 1; at--) {
      if (!names.test(argv[at].split('=')[0])) continue;
      argv.splice(at, !argv[at].includes('=') && takesValue.test(argv[at + 1] ?? '-') ? 2 : 1);
    }
  },

  hasOption: (names) => process.argv.slice(2).some((word) => names.test(word.split('=')[0])),

  /** Adds options to the command line, ahead of any `--`. */
  addOptions(...options) {
    const end = process.argv.indexOf('--');
    process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
  },

  /** A pattern for the full names that end in a wanted title. */
  titlePattern() {
    const escaped = [...titles].map((title) => title.trim().replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
    return escaped.length ? `(?:${escaped.join('|')})\\s*$` : '(?!)';
  },
};
