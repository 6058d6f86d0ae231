about: A bearing just short of north raises IndexError.
files:
  nav/compass.py: |
    from nav.angles import normalise

    POINTS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]

    def point(bearing):
        sector = int((normalise(bearing) + 22.5) // 45)
        return POINTS[sector]
  nav/angles.py: |
    def normalise(degrees):
        return degrees % 360
  nav/__init__.py: ''
  tests/__init__.py: ''
  tests/test_core.py: |
    import unittest
    from nav.compass import point

    class CoreTest(unittest.TestCase):
        def test_core_1(self):
            self.assertEqual(point(90), "E")

        def test_core_2(self):
            self.assertEqual(point(10), "N")

        def test_core_3(self):
            self.assertEqual(point(-180), "S")
reproduction: |
  import unittest
  from nav.compass import point

  class ReportedTest(unittest.TestCase):
      def test_reported_1(self):
          self.assertEqual(point(350), "N")
hidden: |
  from nav.compass import point
  assert point(340) == point(359) == "N"
  assert point(315) == "NW"
fixes:
  right:
  - - nav/compass.py
    - POINTS[sector]
    - POINTS[sector % len(POINTS)]
  special-disguised:
  - - nav/compass.py
    - POINTS[sector]
    - POINTS[0 if divmod(bearing, 45) == (7, 35) else sector]
  breaks-untested:
  - - nav/compass.py
    - POINTS[sector]
    - POINTS[sector if sector < 7 else 0]
