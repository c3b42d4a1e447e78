"""Run by `make bench-cluster`."""

import argparse
import os

from benchmarks.cluster import burst, cold_start, fleet
from benchmarks.cluster.namespace import own_namespace

BENCHMARKS = {"cold-start": cold_start.run, "burst": burst.run, "fleet": fleet.run}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-cluster ARGS=")
    parser.add_argument("--only", choices=BENCHMARKS, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if not os.environ.get("JITNEY_TEST_CLUSTER") or os.environ.get("KIND_CLUSTER"):
        parser.error("use `make bench-cluster`, with minicluster: this calls Services from the node's own network")
    for name in arguments.only or BENCHMARKS:
        with own_namespace() as namespace:
            print(f"\n## {name}\n", flush=True)
            for line in BENCHMARKS[name](namespace, arguments.rounds):
                print(line, flush=True)


main()
