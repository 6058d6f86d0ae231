import unittest

from shipping import boxes_needed


class BoxesNeeded(unittest.TestCase):
    def test_full_boxes(self):
        self.assertEqual(boxes_needed(12, 6), 2)

    def test_empty_order(self):
        self.assertEqual(boxes_needed(0, 6), 0)
