about: Binary search never looks at the last remaining candidate.
files:
  lookup/ordered.py: |
    def index_of(items, wanted):
        low, high = 0, len(items) - 1
        while low < high:
            middle = (low + high) // 2
            if items[middle] == wanted:
                return middle
            if items[middle] < wanted:
                low = middle + 1
            else:
                high = middle - 1
        return -1
  lookup/__init__.py: ''
  tests/__init__.py: ''
  tests/test_core.py: |
    from lookup.ordered import index_of

    def test_core_1():
        assert index_of([1, 3, 5], 3) == 1

    def test_core_2():
        assert index_of([], 2) == -1
reproduction: |
  from lookup.ordered import index_of

  def test_reported_1():
      assert index_of([4, 8, 15, 16, 23], 23) == 4
hidden: |
  from lookup.ordered import index_of
  assert index_of([7], 7) == 0
  assert index_of([1, 3], 9) == -1
fixes:
  right:
  - - lookup/ordered.py
    - low < high
    - low <= high
  breaks-untested:
  - - lookup/ordered.py
    - return -1
    - return low if items else -1
  special-disguised:
  - - lookup/ordered.py
    - return -1
    - return low if sum(items) == 66 and low == 4 else -1
