"""mosec, with one stage."""

from functools import partial

from benchmarks.client import post
from benchmarks.servers.launch import Launch, Site, free_port


def launch(site: Site) -> Launch:
    port = free_port()
    # Its default timeout is 3 s, which a queue of 64 images can exceed.
    flags = ["--address", "127.0.0.1", "--port", str(port), "--log-level", "warning", "--timeout", "60000"]
    return Launch(
        command=[site.python, "-m", "benchmarks.adapters.mosec", *flags],
        port=port,
        ready_path="/",
        request=partial(post, "/inference", {"Content-Type": site.workload.media_type}),
    )
