name: code_fix
version: "1.0.0"
description: Fix one bug with a small patch, proven by a test that fails without it.

matches:
  keywords: [fix, bug, bugfix, hotfix, broken, crash, regression, fail, failure, error, exception, wrong, incorrect,
    hang, leak, deadlock, race condition, flaky, panic, segfault, throws, off by one, steps to reproduce, repro,
    stopped working, no longer, unexpected, corrupt, freeze, stuck, timeout, times out, out of memory, OOM, ignored,
    twice, garbled, truncated, silently, off by, used to, worked in, red on, blows up, disappear, never, infinite loop,
    overflow, NaN, undefined, rejects, mangled, stack trace, breaks, loses, drops]
  regex:
    - 'Traceback \(most recent call last\)|\b[A-Z]\w{1,40}(Error|Exception)\b'
    - '(?i)\b(does ?n.?t|do ?n.?t|is ?n.?t|are ?n.?t|won.?t|not) (work|load|start|respond|return|show|save|update|close|handle|parse)'
    - '(?is)\bexpected\b.{1,200}\b(actual|got|but)\b|\b(returns?|gives?|shows?|prints?)\b.{1,60}\b(instead of|should|but|not)\b'
    - '(?i)\b(returns?|gives?|with|an?|HTTP) 50[0-4]\b|\b(40[0-9]|50[0-4])s\b'
    - '(?i)\A\W*(please |can you |could you |we need to |let''s )?(fix|repair|debug)\b(?! (a |the )?(typo|spelling|link))'
    - '(?i)\b(is|are) (\w+ ){0,3}(behind|ahead|missing|empty|blank|swapped|reversed|too (high|low|early|late))\b'

artifact_contract_ref: artifact_contract.yaml
default_workflow: workflow.yaml
default_gates:
  - budget_gate
  - scope_gate
  - hackability_gate
risk_class: low
budget_cap_usd: 5
