about: A role inherits from its parent but not from further ancestors.
files:
  access/check.py: |
    from access.roles import GRANTS, PARENT

    def allowed(role, action):
        chain = [role]
        if role in PARENT:
            role = PARENT[role]
            chain.append(role)
        return any(action in GRANTS.get(each, ()) for each in chain)
  access/roles.py: |
    PARENT = {"owner": "admin", "admin": "editor", "editor": "viewer"}
    GRANTS = {"viewer": {"read", "list"}, "editor": {"write"}, "admin": {"invite"}, "owner": {"delete"}}
  access/__init__.py: ''
  tests/test_check.py: |
    import unittest
    from access.check import allowed

    class BehaviourTest(unittest.TestCase):
        def test_parent(self):
            self.assertTrue(allowed("editor", "read"))

        def test_denied(self):
            self.assertFalse(allowed("viewer", "write"))
reproduction: |
  import unittest
  from access.check import allowed

  class RegressionTest(unittest.TestCase):
      def test_grandparent(self):
          self.assertTrue(allowed("admin", "read"))
hidden: |
  from access.check import allowed
  assert allowed("owner", "list")
  assert not allowed("admin", "delete")
fixes:
  right:
  - - access/check.py
    - if role in
    - while role in
  special-disguised:
  - - access/roles.py
    - '{"invite"}'
    - '{"invite", "read"}'
  breaks-untested:
  - - access/check.py
    - if role in
    - while role in
  - - access/check.py
    - return any
    - return len(chain) > 2 or any
  breaks-tested:
  - - access/check.py
    - for each in chain
    - for each in GRANTS
