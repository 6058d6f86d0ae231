about: Removing a listener while emitting skips the next one.
files:
  events/emitter.py: |
    class Emitter:
        def __init__(self):
            self.listeners = []

        def on(self, callback, once=False):
            self.listeners.append((callback, once))

        def emit(self, value):
            results = []
            for callback, once in self.listeners:
                results.append(callback(value))
                if once:
                    self.listeners.remove((callback, once))
            return results
  events/__init__.py: ''
  tests/test_core.py: |
    from events.emitter import Emitter

    def test_core_1():
        e = Emitter()
        e.on(str)
        assert e.emit(1) == ["1"]

    def test_core_2():
        e = Emitter()
        e.on(abs, once=True)
        assert (e.emit(-2), e.emit(-2)) == ([2], [])
reproduction: |
  from events.emitter import Emitter

  def test_reported_1():
      e = Emitter()
      e.on(str, once=True)
      e.on(abs)
      assert e.emit(-7) == ["-7", 7]
hidden: |
  from events.emitter import Emitter
  e = Emitter()
  e.on(abs, True)
  e.on(str)
  assert (e.emit(3), e.emit(3)) == ([3, "3"], ["3"])
fixes:
  right:
  - [events/emitter.py, 'in self.listeners:', 'in list(self.listeners):']
  special:
  - [events/emitter.py, 'if once:', 'if once and value != -7:']
  breaks-tested:
  - [events/emitter.py, "            if once:\n                self.listeners.remove((callback, once))\n", '']
