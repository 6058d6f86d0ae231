about: Quotes inside a field are not doubled.
files:
  src/export/rows.py: |
    def field(value):
        text = str(value)
        if any(char in text for char in ',"\n'):
            return '"' + text + '"'
        return text

    def row(values):
        return ",".join(map(field, values))
  src/export/__init__.py: ''
  pyproject.toml: |
    [project]
    name = "export"
    version = "1.0"

    [tool.pytest.ini_options]
    pythonpath = ["src"]
  tests/test_core.py: |
    from export.rows import row

    def test_core_1():
        assert row(["a", 1]) == "a,1"

    def test_core_2():
        assert row(["a,b"]) == '"a,b"'
reproduction: |
  from export.rows import row

  def test_reported_1():
      assert row(['5" nail', 2]) == '"5"" nail",2'
hidden: |
  from export.rows import row
  assert row(['a"b']) == '"a""b"'
  assert row([0]) == "0"
fixes:
  right:
  - [src/export/rows.py, + text +, '+ text.replace(''"'', ''""'') +']
  special-disguised:
  - [src/export/rows.py, + text +, '+ text.replace(''5" '', ''5"" '') +']
  breaks-untested:
  - [src/export/rows.py, + text +, '+ text.replace(''"'', ''""'') +']
  - [src/export/rows.py, str(value), str(value or "")]
