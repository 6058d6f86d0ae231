# yaml-language-server: $schema=../../.schemas/verifier.schema.json
description: The linter finds nothing.
# Exit 127 means that a tool is missing: the run stops UNVERIFIED, and the patch is not blamed.
command: |
  if [ -f package.json ]; then
    [ "$(npm pkg get scripts.lint)" != "{}" ] || { echo "package.json has no lint script"; exit 127; }
    npm run lint
  else
    PATH=".venv/bin:venv/bin:$PATH" ruff check --no-cache --no-fix .
  fi
