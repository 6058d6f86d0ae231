task_class: dependency_upgrade
expected_artifact: patch
success_verifiers: [upgraded, typecheck]
failure_policy: rollback
rollback_policy: rollback
