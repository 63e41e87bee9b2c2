"""How other libraries do the same joins."""
