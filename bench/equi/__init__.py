"""The equi-join's benchmarks. The left side probes, and the right side has distinct keys to build on."""
