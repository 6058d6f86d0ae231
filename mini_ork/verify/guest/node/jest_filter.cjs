// Narrows the files that jest found. Jest 30 reads paths from the answer, and earlier versions read objects.
'use strict';
const log = require('./log.cjs');

module.exports = async (files) => ({ filtered: files.filter(log.wantsFile).flatMap((test) => [test, { test }]) });
