"""The cases of test_stated_limits.py, by area, and what runs them."""
