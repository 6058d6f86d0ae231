task_class: flaky_test
expected_artifact: patch
success_verifiers: [typecheck, steady]
failure_policy: request_changes
