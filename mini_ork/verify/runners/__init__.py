"""Test runners, each behind one adapter that selects, runs and reads its tests."""
