about: Baskets share one list.
files:
  basket.py: |
    class Basket:
        def __init__(self, items=[]):
            self.items = items

        def add(self, name):
            self.items.append(name)
            return len(self.items)
  tests/__init__.py: ''
  tests/test_core.py: |
    import unittest
    from basket import Basket

    class CoreTest(unittest.TestCase):
        def test_core_1(self):
            self.assertEqual(Basket([]).add("tea"), 1)

        def test_core_2(self):
            self.assertEqual(Basket([]).items, [])
reproduction: |
  import unittest
  from basket import Basket

  class ReportedTest(unittest.TestCase):
      def test_reported_1(self):
          Basket().add("milk")
          self.assertEqual(Basket().items, [])
hidden: |
  from basket import Basket
  Basket().add("x")
  assert Basket().items == []
  assert Basket(["a"]).add("b") == 2
fixes:
  right:
  - [basket.py, 'items=[]', items=None]
  - [basket.py, = items, '= [] if items is None else items']
  special:
  - [basket.py, = items, '= [] if "milk" in items else items']
  breaks-untested:
  - [basket.py, = items, '= []']
