"""Benchmarks with checked answers. Without a job, the arguments are those of `rows`.

`python -m bench JOB --help` describes a job, and `python -m bench rows --help` lists the rows. The exit
status is 1 if an answer of nearjoin's is wrong or missing; a missed target is only reported.
"""

import argparse
import sys
from importlib import import_module

JOBS = {
    "rows": "the main table: nearjoin with default options, beside its targets and peers",
    "compare": "two builds of the package on those rows, side by side",
    "chart": "an SVG from the main table's JSON",
    "cliffs": "random untidy inputs beside tidy ones",
    "shapes": "four operations on inputs in the shapes of real data, beside tidy ones",
    "embeddings": "range joins and nearest rows on a file of embeddings",
    "by": "groups of many sizes",
    "frames": "frames of atoms in a periodic box",
    "plans": "the default plan beside each forced index and kernel",
    "ablations": "each of the papers' techniques, off and on",
    "hybrid": "the CPU, the GPU and both together",
    "groups": "DBSCAN and deduplication",
    "halos": "DBSCAN on dense clumps, from the host and on the card",
    "metrics": "haversine and a periodic box beside the plain join",
    "scores": "dot, hamming and jaccard, beside FAISS",
    "questions": "radii, conditions, matches and reductions, beside the plain join",
    "trees": "the spanning tree and HDBSCAN, beside quitefastmst",
    "atoms": "neighbour lists of copper, beside vesin",
    "estimates": "`estimate` beside the true number of pairs",
    "tensors": "input and result on the GPU",
    "tables": "joins of whole tables and of text keys",
    "reading": "reading a CSV file, beside Polars",
    "latency": "joins of 1,000 rows, and the import",
    "queries": "single queries of an `Index`, beside SciPy",
    "kdtree": "each method of `KDTree`, beside SciPy's",
    "repeats": "the time and device of each call in a fresh process",
    "starts": "a single join with all its start-up",
    "growth": "time and peak memory at two sizes",
    "budgets": "results and inputs far larger than the memory allowed",
    "blocks": "joins in a fraction of the GPU memory that they need",
    "shards": "how evenly shards share the work",
    "dask": "two Dask workers against one",
    "ring": "a ring of MPI ranks",
    "scale": "a model of large joins on many GPUs",
}
"""Each is a module of `bench.jobs`. Only the one that runs is imported, since some need other libraries."""


def parse(words: list[str]) -> argparse.Namespace:
    """The job's arguments, with its function as `run`."""
    if words[:1] in (["-h"], ["--help"]):
        print(f"usage: python -m bench [JOB] [ARG ...]\n\n{__doc__}\njobs:")
        print("\n".join(f"  {name:11}{summary}" for name, summary in JOBS.items()))
        sys.exit(0)
    name, *rest = words if words and words[0] in JOBS else ["rows", *words]
    job = import_module(f"bench.jobs.{name}")
    parser = argparse.ArgumentParser(
        f"python -m bench {name}",
        description=job.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    job.add_arguments(parser)
    parser.set_defaults(run=job.run)
    return parser.parse_args(rest)


def main(words: list[str]) -> int:
    arguments = parse(words)
    return 0 if arguments.run(arguments) else 1


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    sys.exit(main(sys.argv[1:]))
