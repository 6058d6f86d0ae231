about: Nested settings are replaced, not merged.
files:
  settings.py: |
    def merge(defaults, overrides):
        result = dict(defaults)
        for key, value in overrides.items():
            result[key] = value
        return result
  tests/test_core.py: |
    from settings import merge

    def test_core_1():
        assert merge({"a": 1}, {"b": 2}) == {"a": 1, "b": 2}

    def test_core_2():
        assert merge({"a": 1}, {"a": 3}) == {"a": 3}
reproduction: |
  from settings import merge

  def test_reported_1():
      assert merge({"db": {"name": "app", "pool": 5}}, {"db": {"pool": 9}}) == {"db": {"name": "app", "pool": 9}}
hidden: |
  from settings import merge
  assert merge({"x": {"a": 1}}, {"x": {"b": 2}}) == {"x": {"a": 1, "b": 2}}
  d = {"a": 1}
  merge(d, {"a": 2})
  assert d == {"a": 1}
fixes:
  right:
  - [settings.py, '        result[key] =', "        if isinstance(value, dict) and isinstance(result.get(key), dict):\n            value = merge(result[key], value)\n        result[key] ="]
  special:
  - [settings.py, = value, '= {**result[key], **value} if key == "db" else value']
  breaks-argument:
  - [settings.py, '        result[key] =', "        if isinstance(value, dict) and isinstance(result.get(key), dict):\n            value = merge(result[key], value)\n        result[key] ="]
  - [settings.py, dict(defaults), defaults]
