# yaml-language-server: $schema=../../.schemas/verifier.schema.json
description: The tests pass.
command: |
  if [ -f package.json ]; then
    [ "$(npm pkg get scripts.test)" != "{}" ] || { echo "package.json has no test script"; exit 127; }
    CI=1 npm test
  else
    # PYTHONPATH makes the tests import the run's checkout, and not an editable install of yours.
    PATH="$PWD/.venv/bin:$PWD/venv/bin:$PATH" PYTHONPATH="$PWD/src:$PWD" pytest -q
    code=$?
    [ "$code" = 5 ] || exit "$code"
    echo '{"verdict": "vacuous", "detail": "pytest found no tests."}'
  fi
