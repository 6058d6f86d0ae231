about: A repeated query parameter keeps its last value only.
files:
  web/query.py: |
    from web.escapes import decode

    def parse_query(text):
        values = {}
        for pair in filter(None, text.split("&")):
            key, _, value = pair.partition("=")
            values[decode(key)] = [decode(value)]
        return values
  web/escapes.py: |
    from urllib.parse import unquote_plus

    def decode(text):
        return unquote_plus(text, errors="replace")
  web/__init__.py: ''
  tests/test_query.py: |
    from web.query import parse_query

    def test_pairs():
        assert parse_query("a=1&b=x+y") == {"a": ["1"], "b": ["x y"]}

    def test_empty():
        assert parse_query("") == {}
reproduction: |
  from web.query import parse_query

  def test_repeated():
      assert parse_query("tag=red&tag=blue") == {"tag": ["red", "blue"]}
hidden: |
  from web.query import parse_query
  assert parse_query("x=1&x=2&y=") == {"x": ["1", "2"], "y": [""]}
fixes:
  right:
  - - web/query.py
    - values[decode(key)] = [decode(value)]
    - values.setdefault(decode(key), []).append(decode(value))
  special-disguised:
  - - web/escapes.py
    - def decode
    - |-
      LIST_FIELDS = frozenset({"tag"})

      def decode
  - - web/query.py
    - import decode
    - import LIST_FIELDS, decode
  - - web/query.py
    - = [decode(value)]
    - = (values.get(key, []) if key in LIST_FIELDS else []) + [decode(value)]
  breaks-untested:
  - - web/query.py
    - values[decode(key)] = [decode(value)]
    - |-
      if value:
                  values.setdefault(decode(key), []).append(decode(value))
