task_class: package_upgrade
expected_artifact: patch
success_verifiers: [upgraded, typecheck]
failure_policy: request_changes
