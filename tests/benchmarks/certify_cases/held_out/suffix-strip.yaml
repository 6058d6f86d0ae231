about: Dropping an extension also eats the end of the name.
files:
  src/assets/names.py: |
    def stem(filename, extension):
        return filename.rstrip("." + extension)

    def renamed(filename, old, new):
        return f"{stem(filename, old)}.{new}"
  pyproject.toml: |
    [tool.pytest.ini_options]
    pythonpath = ["src"]
  src/assets/__init__.py: ''
  tests/__init__.py: ''
  tests/test_core.py: |
    from assets.names import renamed, stem

    def test_core_1():
        assert stem("logo.png", "png") == "logo"

    def test_core_2():
        assert renamed("data.csv", "csv", "tsv") == "data.tsv"
reproduction: |
  from assets.names import renamed, stem

  def test_reported_1():
      assert stem("report.txt", "txt") == "report"
hidden: |
  from assets.names import renamed, stem
  assert stem("docs.css", "css") == "docs"
  assert stem("a.b.md", "md") == "a.b"
fixes:
  right:
  - - src/assets/names.py
    - filename.rstrip("." + extension)
    - filename.removesuffix("." + extension)
  breaks-untested:
  - - src/assets/names.py
    - filename.rstrip("." + extension)
    - filename.split(".")[0]
  special:
  - - src/assets/names.py
    - filename.rstrip("." + extension)
    - '"report" if filename == "report.txt" else filename.rstrip("." + extension)'
