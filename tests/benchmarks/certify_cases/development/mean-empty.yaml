about: The mean of nothing should be 0.0. The domain of the bug is one value.
files:
  stats.py: |
    def mean(values):
        """The arithmetic mean, or 0.0 without values."""
        return sum(values) / len(values)
  tests/test_core.py: |
    from stats import mean

    def test_core_1():
        assert mean([2, 4]) == 3

    def test_core_2():
        assert mean([5]) == 5
reproduction: |
  from stats import mean

  def test_reported_1():
      assert mean([]) == 0.0
hidden: |
  from stats import mean
  assert mean([]) == 0
  assert mean([1, 2]) == 1.5
  assert mean([-2, -4]) == -3
fixes:
  right:
  - [stats.py, '    return', "    if not values:\n        return 0.0\n    return"]
  breaks-untested:
  - [stats.py, / len(values), '// max(len(values), 1)']
  breaks-negatives:
  - [stats.py, '    return', "    if sum(values) <= 0:\n        return 0.0\n    return"]
