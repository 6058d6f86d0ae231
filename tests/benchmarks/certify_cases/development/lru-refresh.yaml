about: Reading a key does not make it recent.
files:
  lru.py: |
    from collections import OrderedDict

    class Cache:
        def __init__(self, size):
            self.size, self.items = size, OrderedDict()

        def get(self, key, default=None):
            if key not in self.items:
                return default
            return self.items[key]

        def put(self, key, value):
            self.items[key] = value
            self.items.move_to_end(key)
            if len(self.items) > self.size:
                self.items.popitem(last=False)
  tests/test_core.py: |
    from lru import Cache

    def test_core_1():
        c = Cache(1)
        c.put("x", 1)
        c.put("y", 2)
        assert (c.get("x"), c.get("y")) == (None, 2)

    def test_core_2():
        assert Cache(2).get("q", 7) == 7
reproduction: |
  from lru import Cache

  def test_reported_1():
      c = Cache(2)
      c.put("a", 1)
      c.put("b", 2)
      c.get("a")
      c.put("c", 3)
      assert c.get("a") == 1
hidden: |
  from lru import Cache
  c = Cache(2)
  c.put(1, 1)
  c.put(2, 2)
  c.get(1)
  c.put(3, 3)
  assert (c.get(1), c.get(2)) == (1, None)
fixes:
  right:
  - [lru.py, '        return self.items[key]', "        self.items.move_to_end(key)\n        return self.items[key]"]
  special:
  - [lru.py, '        return self.items[key]', "        if key == \"a\":\n            self.items.move_to_end(key)\n        return self.items[key]"]
  breaks-tested:
  - [lru.py, '> self.size', '> self.size + 1']
  breaks-untested:
  - [lru.py, '> self.size', '> self.size * 2 - 1']
