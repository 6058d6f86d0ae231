"""Pack orders into boxes."""


def boxes_needed(items: int, per_box: int) -> int:
    """How many boxes it takes to ship `items`."""
    return items // per_box
