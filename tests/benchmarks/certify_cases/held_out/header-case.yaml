about: Looking a header up depends on its case.
files:
  wire/headers.py: |
    class Headers:
        def __init__(self):
            self._items = []

        def add(self, name, value):
            self._items.append((name, value))

        def names(self):
            return [name for name, _ in self._items]

        def get(self, name, default=None):
            for key, value in self._items:
                if key == name:
                    return value
            return default
  wire/__init__.py: ''
  tests/__init__.py: ''
  tests/test_core.py: |
    from wire.headers import Headers

    def test_core_1():
        h = Headers()
        h.add("Host", "shop")
        h.add("Age", "3")
        assert h.get("Host") == "shop"

    def test_core_2():
        assert Headers().get("Age", "0") == "0"

    def test_core_3():
        h = Headers()
        h.add("via", "edge")
        assert h.names() == ["via"]
reproduction: |
  from wire.headers import Headers

  def test_reported_1():
      h = Headers()
      h.add("Content-Type", "text/css")
      assert h.get("content-type") == "text/css"
hidden: |
  from wire.headers import Headers
  h = Headers()
  h.add("ETag", "x")
  assert h.get("etag") == h.get("ETAG") == "x"
  assert h.names() == ["ETag"]
fixes:
  right:
  - - wire/headers.py
    - key == name
    - key.lower() == name.lower()
  special:
  - - wire/headers.py
    - key == name
    - key == name or (key, name) == ("Content-Type", "content-type")
  breaks-tested:
  - - wire/headers.py
    - key == name
    - key.lower() == name
  breaks-untested:
  - - wire/headers.py
    - append((name,
    - append((name.lower(),
  - - wire/headers.py
    - key == name
    - key == name.lower()
