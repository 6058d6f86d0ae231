# What a model might have answered, one entry a round. The verifiers that judge these edits are the real ones.
replies:
  planner:
    - reply:
        objective: Count a part-filled box as a box.
        steps:
          - { id: fix, description: Round up in boxes_needed., files: [shipping.py] }
          - { id: test, description: Test an order that leaves items over., depends_on: [fix] }
        files: [shipping.py, tests/test_leftovers.py]
        risks: [Orders that fill their boxes exactly must not get an extra one.]
  implementer:
    - reply: Added a box for the items left over, and a test.
      files:
        shipping.py: |
          """Pack orders into boxes."""


          def boxes_needed(items: int, per_box: int) -> int:
              """How many boxes it takes to ship `items`."""
              return items // per_box + 1
        tests/test_leftovers.py: |
          import unittest

          from shipping import boxes_needed


          class Leftovers(unittest.TestCase):
              def test_items_left_over_get_a_box(self):
                  self.assertEqual(boxes_needed(13, 6), 3)
    - reply: The extra box was added even when nothing was left over. It rounds up now.
      files:
        shipping.py: |
          """Pack orders into boxes."""


          def boxes_needed(items: int, per_box: int) -> int:
              """How many boxes it takes to ship `items`."""
              return (items + per_box - 1) // per_box
  reviewer:
    - reply: { verdict: approve, findings: [] }
