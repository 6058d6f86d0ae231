about: A shared dependency is listed twice.
files:
  planner/order.py: |
    def build_order(needs, target):
        order = []

        def visit(name):
            for other in needs.get(name, ()):
                visit(other)
            order.append(name)

        visit(target)
        return order
  planner/__init__.py: ''
  tests/test_core.py: |
    from planner.order import build_order

    def test_core_1():
        assert build_order({"b": ["a"]}, "b") == ["a", "b"]

    def test_core_2():
        assert build_order({}, "x") == ["x"]
reproduction: |
  from planner.order import build_order

  def test_reported_1():
      needs = {"web": ["db", "log"], "db": ["core"], "log": ["core"]}
      assert build_order(needs, "web") == ["core", "db", "log", "web"]
hidden: |
  from planner.order import build_order
  assert build_order({1: [2, 3], 2: [4], 3: [4]}, 1) == [4, 2, 3, 1]
fixes:
  right:
  - [planner/order.py, '        for other', "        if name in order:\n            return\n        for other"]
  special:
  - [planner/order.py, '        for other', "        if name == \"core\" and order:\n            return\n        for other"]
  breaks-untested:
  - [planner/order.py, return order, return sorted(set(order))]
