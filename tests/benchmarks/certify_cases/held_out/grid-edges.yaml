about: Cells on the top and left edges have neighbours outside the board.
files:
  board/grid.py: |
    STEPS = [(-1, 0), (0, -1), (0, 1), (1, 0)]

    def neighbours(row, column, height, width):
        cells = [(row + down, column + across) for down, across in STEPS]
        return [(r, c) for r, c in cells if r < height and c < width]
  board/__init__.py: ''
  tests/__init__.py: ''
  tests/test_core.py: |
    import unittest
    from board.grid import neighbours

    class CoreTest(unittest.TestCase):
        def test_core_1(self):
            self.assertEqual(neighbours(4, 4, 5, 5), [(3, 4), (4, 3)])

        def test_core_2(self):
            self.assertEqual(len(neighbours(2, 2, 5, 5)), 4)
reproduction: |
  import unittest
  from board.grid import neighbours

  class ReportedTest(unittest.TestCase):
      def test_reported_1(self):
          self.assertEqual(neighbours(0, 0, 3, 4), [(0, 1), (1, 0)])
hidden: |
  from board.grid import neighbours
  assert neighbours(0, 1, 2, 2) == [(0, 0), (1, 1)]
fixes:
  right:
  - - board/grid.py
    - r < height and c < width
    - 0 <= r < height and 0 <= c < width
  breaks-tested:
  - - board/grid.py
    - r < height and c < width
    - r >= 0 and c >= 0
  breaks-untested:
  - - board/grid.py
    - r < height and c < width
    - r < height and c < width and r + c > 0
  special-disguised:
  - - board/grid.py
    - r < height and c < width
    - r < height and c < width and (height * width != 12 or min(r, c) >= 0)
