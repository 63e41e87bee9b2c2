"""Calls timed in processes of their own, and the reports on them."""
