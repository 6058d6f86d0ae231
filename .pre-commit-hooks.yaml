# Each hook runs on every commit: pre-commit passes no deleted file, and deleting a prompt breaks a recipe.
- id: mini-ork-validate
  name: mini-ork validate
  description: Check the project's recipes and configuration.
  entry: mini-ork validate --allow-empty
  language: python
  always_run: true
  pass_filenames: false

- id: mini-ork-compile
  name: mini-ork compile
  description: Bring each recipe's run.py up to date.
  entry: mini-ork compile --allow-empty
  language: python
  always_run: true
  pass_filenames: false
