name: mini-ork
description: Judge a pull request by its tests, and with a model's key, by tests written against it

inputs:
  api-key:
    description: A model's key. With one, the action runs `certify`; without, or for a fork, `verify`.
    default: ""
  api-key-name:
    description: The name that providers.yaml gives that key.
    default: ANTHROPIC_API_KEY
  budget:
    description: The most that `certify` may spend, in US dollars.
    default: "2"
  outdated-tests:
    description: Tests or test files whose old expectations the change may rewrite, one on each line.
    default: ""
  fail-on:
    description: With `unproven`, only PROVEN passes. With `refuted`, a change that shows nothing passes too.
    default: unproven
  install-only:
    description: With `true`, install mini-ork and its sandbox, and judge nothing.
    default: "false"
  token:
    description: "Reads the base's cache. It needs `actions: read`."
    default: ${{ github.token }}

outputs:
  verdict:
    description: PROVEN, REFUTED, UNVERIFIED (also for an empty change), or WAITING for a person.
    value: ${{ steps.judge.outputs.verdict }}
  command:
    description: The path of the installed `mini-ork`.
    value: ${{ steps.install.outputs.bin }}/mini-ork

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false # The project's tests keep the project's Python.

    # Here and below, -I keeps Python from importing modules of the checkout.
    - id: install
      name: Install mini-ork
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/mini-ork"
        "$RUNNER_TEMP/mini-ork/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
        echo "bin=$RUNNER_TEMP/mini-ork/bin" >> "$GITHUB_OUTPUT"

    # Ubuntu 24.04 gives working user namespaces only to programs whose AppArmor profile allows them.
    - id: sandbox
      name: Install the sandbox
      if: runner.environment == 'github-hosted' && runner.os == 'Linux'
      shell: bash
      run: |
        if bwrap --unshare-all --ro-bind / / true 2> /dev/null || ! command -v sudo > /dev/null; then
          exit 0
        fi
        sudo apt-get update -qq
        sudo apt-get install -qq --no-install-recommends bubblewrap
        if ! bwrap --unshare-all --ro-bind / / true 2> /dev/null; then
          echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' |
            sudo apparmor_parser --replace ||
            echo "::warning title=mini-ork::AppArmor refused bubblewrap's profile, so Landlock is tried."
        fi

    - id: judge
      name: Judge the change
      if: inputs.install-only != 'true' && github.event_name != 'push'
      shell: bash
      env:
        BIN: ${{ steps.install.outputs.bin }}
        INPUT_API_KEY: ${{ inputs.api-key }}
        INPUT_API_KEY_NAME: ${{ inputs.api-key-name }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_OUTDATED_TESTS: ${{ inputs.outdated-tests }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: exec "$BIN/python" -I -m mini_ork.cli.github_action judge

    - id: cache
      name: Build and list the tests of the pushed commit
      if: inputs.install-only != 'true' && github.event_name == 'push'
      shell: bash
      env:
        BIN: ${{ steps.install.outputs.bin }}
      run: exec "$BIN/python" -I -m mini_ork.cli.github_action fill-cache

    - id: upload
      if: steps.cache.outputs.name != ''
      uses: actions/upload-artifact@v6
      with:
        name: ${{ steps.cache.outputs.name }}
        path: ${{ steps.cache.outputs.path }}
        retention-days: 14
        overwrite: true
