"""Benchmarks with checked answers, beside the peers that are installed. See `python -m bench --help`.

Each folder imports only those before it: `workloads`, `checking`, `peers`, `timing`, `jobs`. A new benchmark
is a row in `workloads`, and a new question is a module in `jobs` with a line in `__main__.JOBS`.
"""
