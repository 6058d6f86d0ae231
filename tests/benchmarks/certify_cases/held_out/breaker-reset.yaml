about: A success does not clear a circuit breaker's run of failures.
files:
  guard/breaker.py: |
    class Breaker:
        """Opens after `limit` failures in a row."""

        def __init__(self, limit):
            self.limit = limit
            self.failures = 0
            self.calls = 0

        def record(self, ok):
            self.calls += 1
            if not ok:
                self.failures += 1

        def is_open(self):
            return self.failures >= self.limit
  guard/__init__.py: ''
  tests/__init__.py: ''
  tests/test_core.py: |
    import unittest
    from guard.breaker import Breaker

    class CoreTest(unittest.TestCase):
        def test_core_1(self):
            b = Breaker(2)
            b.record(False)
            b.record(False)
            self.assertEqual(b.is_open(), True)

        def test_core_2(self):
            b = Breaker(1)
            b.record(True)
            self.assertEqual(b.is_open(), False)
reproduction: |
  import unittest
  from guard.breaker import Breaker

  class ReportedTest(unittest.TestCase):
      def test_reported_1(self):
          b = Breaker(2)
          b.record(False)
          b.record(True)
          b.record(False)
          self.assertEqual(b.is_open(), False)
hidden: |
  from guard.breaker import Breaker
  b = Breaker(5)
  b.record(False)
  b.record(False)
  b.record(True)
  assert (b.failures, b.calls) == (0, 3)
fixes:
  right:
  - - guard/breaker.py
    - self.failures += 1
    - "self.failures += 1\n        else:\n            self.failures = 0"
  special-disguised:
  - - guard/breaker.py
    - self.failures += 1
    - "self.failures += 1\n        elif self.calls == self.limit == 2:\n            self.failures = 0"
  breaks-untested:
  - - guard/breaker.py
    - self.failures += 1
    - "self.failures += 1\n        else:\n            self.failures = self.calls = 0"
