"""Benchmarks with checked answers, beside the peers that are installed. See `python -m bench --help`.

`rows` says what is measured, `jobs` how nearjoin does it and `peers` how the others do. A new benchmark is
an entry in those tables; `equi` has the equi-join's. The other modules with a `main` answer one question
each, as `python -m bench.plans` judges the planner against forced choices.
"""
