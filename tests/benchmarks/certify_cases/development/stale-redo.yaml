about: Typing after an undo keeps the old redo history.
files:
  editor/buffer.py: |
    class Buffer:
        def __init__(self):
            self.text = ""
            self._past = []
            self._undone = []

        def write(self, addition):
            self._past.append(self.text)
            self.text += addition

        def undo(self):
            if self._past:
                self._undone.append(self.text)
                self.text = self._past.pop()

        def redo(self):
            if self._undone:
                self._past.append(self.text)
                self.text = self._undone.pop()
  editor/__init__.py: ''
  tests/test_buffer.py: |
    import unittest
    from editor.buffer import Buffer

    class BehaviourTest(unittest.TestCase):
        def test_undo(self):
            b = Buffer()
            b.write("a")
            b.undo()
            self.assertEqual(b.text, "")

        def test_redo(self):
            b = Buffer()
            b.write("a")
            b.undo()
            b.redo()
            self.assertEqual(b.text, "a")
reproduction: |
  import unittest
  from editor.buffer import Buffer

  class RegressionTest(unittest.TestCase):
      def test_write_ends_redo(self):
          b = Buffer()
          b.write("draft")
          b.undo()
          b.write("final")
          b.redo()
          self.assertEqual(b.text, "final")
hidden: |
  from editor.buffer import Buffer
  b = Buffer()
  b.write("a")
  b.undo()
  b.write("b")
  b.redo()
  assert b.text == "b"
  b.write("c")
  b.undo()
  b.undo()
  assert b.text == ""
  b.redo()
  assert b.text == "b"
fixes:
  right:
  - - editor/buffer.py
    - |2
              self.text += addition
    - |2
              self._undone.clear()
              self.text += addition
  special:
  - - editor/buffer.py
    - 'if self._undone:'
    - 'if self._undone and self.text != "final":'
  breaks-tested:
  - - editor/buffer.py
    - |2
                  self._undone.append(self.text)
    - ''
  breaks-untested:
  - - editor/buffer.py
    - |
      addition):
    - |
      addition):
              self._past, self._undone = [], []
