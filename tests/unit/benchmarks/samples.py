from benchmarks.results import Sample


def alone(entry, p50_ms, workload="W2"):
    return Sample(workload, entry, 128, per_s=1000 / p50_ms, p50_ms=p50_ms, p99_ms=2 * p50_ms, connections=1)


def loaded(entry, per_s, workload="W2"):
    return Sample(workload, entry, 128, per_s=per_s, p50_ms=64_000 / per_s, p99_ms=128_000 / per_s, connections=64)
