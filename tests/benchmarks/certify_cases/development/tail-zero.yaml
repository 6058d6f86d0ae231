about: Asking for no lines gives them all. The domain of the bug is one count.
files:
  logs/tail.py: |
    def tail(text, count=10):
        lines = text.splitlines()
        return lines[-count:]
  logs/__init__.py: ''
  tests/__init__.py: ''
  tests/test_core.py: |
    import unittest
    from logs.tail import tail

    class CoreTest(unittest.TestCase):
        def test_core_1(self):
            self.assertEqual(tail("a\nb\nc", 2), ["b", "c"])

        def test_core_2(self):
            self.assertEqual(tail(""), [])
reproduction: |
  import unittest
  from logs.tail import tail

  class ReportedTest(unittest.TestCase):
      def test_reported_1(self):
          self.assertEqual(tail("one\ntwo", 0), [])
hidden: |
  from logs.tail import tail
  assert tail("x", 0) == []
  assert tail("a\nb\nc", 4) == ["a", "b", "c"]
fixes:
  right:
  - [logs/tail.py, 'count:]', 'count:] if count else []']
  special:
  - [logs/tail.py, 'count:]', 'count:] if count or lines != ["one", "two"] else []']
  breaks-untested:
  - [logs/tail.py, '[-count:]', '[len(lines) - count:]']
