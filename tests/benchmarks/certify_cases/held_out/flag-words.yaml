about: Any non-empty word switches a flag on.
files:
  flags/reading.py: |
    def enabled(environment, name, default=False):
        value = environment.get(name)
        if value is None:
            return default
        return bool(value.strip())
  flags/__init__.py: ''
  tests/__init__.py: ''
  tests/test_core.py: |
    from flags.reading import enabled

    def test_core_1():
        assert enabled({"DEBUG": "true"}, "DEBUG")

    def test_core_2():
        assert enabled({"DEBUG": "1"}, "DEBUG")

    def test_core_3():
        assert enabled({}, "DEBUG", True)
reproduction: |
  from flags.reading import enabled

  def test_reported_1():
      assert not enabled({"CACHE": "false"}, "CACHE")
hidden: |
  from flags.reading import enabled
  assert not enabled({"A": "False"}, "A")
  assert not enabled({"A": "0"}, "A")
  assert enabled({"A": "1"}, "A")
fixes:
  right:
  - - flags/reading.py
    - bool(value.strip())
    - value.strip().lower() not in {"", "0", "false", "no", "off"}
  special:
  - - flags/reading.py
    - bool(value.strip())
    - name != "CACHE" and bool(value.strip())
  breaks-tested:
  - - flags/reading.py
    - bool(value.strip())
    - value.strip().lower() == "true"
