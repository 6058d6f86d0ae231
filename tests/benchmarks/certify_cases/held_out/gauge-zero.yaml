about: A reading of zero is dropped. The domain of the bug is one value.
files:
  sensors/gauge.py: |
    class Gauge:
        def __init__(self):
            self.readings = []

        def update(self, value):
            """None stands for a missed reading."""
            if value:
                self.readings.append(value)

        def latest(self):
            return self.readings[-1] if self.readings else None
  sensors/__init__.py: ''
  tests/__init__.py: ''
  tests/test_core.py: |
    from sensors.gauge import Gauge

    def test_core_1():
        g = Gauge()
        g.update(4)
        g.update(7)
        assert g.latest() == 7

    def test_core_2():
        g = Gauge()
        g.update(4)
        g.update(None)
        assert g.latest() == 4
reproduction: |
  from sensors.gauge import Gauge

  def test_reported_1():
      g = Gauge()
      g.update(18)
      g.update(0)
      assert g.latest() == 0
hidden: |
  from sensors.gauge import Gauge
  g = Gauge()
  g.update(0)
  g.update(-2)
  g.update(None)
  assert g.readings == [0, -2]
fixes:
  right:
  - - sensors/gauge.py
    - 'if value:'
    - 'if value is not None:'
  special:
  - - sensors/gauge.py
    - 'if value:'
    - 'if value or self.readings == [18]:'
  breaks-tested:
  - - sensors/gauge.py
    - 'if value:'
    - "if value != '':"
  breaks-untested:
  - - sensors/gauge.py
    - 'if value:'
    - 'if value is not None and value >= 0:'
