"""The journal that lets a run resume without repeating recorded work."""
