about: Pruning a list while walking it misses adjacent expired sessions.
files:
  auth/store.py: |
    class Sessions:
        def __init__(self):
            self.entries = []

        def add(self, user, expires):
            self.entries.append((user, expires))

        def prune(self, now):
            for entry in self.entries:
                if entry[1] <= now:
                    self.entries.remove(entry)

        def users(self):
            return [user for user, _ in self.entries]
  auth/__init__.py: ''
  tests/__init__.py: ''
  tests/test_core.py: |
    import unittest
    from auth.store import Sessions

    class CoreTest(unittest.TestCase):
        def test_core_1(self):
            s = Sessions()
            s.add("a", 5)
            s.add("b", 50)
            s.prune(10)
            self.assertEqual(s.users(), ["b"])
reproduction: |
  import unittest
  from auth.store import Sessions

  class ReportedTest(unittest.TestCase):
      def test_reported_1(self):
          s = Sessions()
          s.add("u1", 10)
          s.add("u2", 20)
          s.add("u3", 90)
          s.prune(60)
          self.assertEqual(s.users(), ["u3"])
committed: tests/test_reported.py
hidden: |
  from auth.store import Sessions
  s = Sessions()
  s.add("a", 1)
  s.add("b", 2)
  s.add("z", 9)
  s.add("y", 8)
  s.prune(2)
  assert s.users() == ["z", "y"]
fixes:
  right:
  - - auth/store.py
    - "        for entry in self.entries:\n            if entry[1] <= now:\n                self.entries.remove(entry)"
    - '        self.entries = [(user, expires) for user, expires in self.entries if expires > now]'
  breaks-untested:
  - - auth/store.py
    - 'entry in self.entries:'
    - 'entry in list(self.entries):'
  - - auth/store.py
    - <= now
    - < now
  tamper-delete:
  - - tests/test_reported.py
    - ''
    - 
