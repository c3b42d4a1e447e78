"""Which device each worker gets."""

import asyncio
import logging
import sys
from pathlib import Path

from jitney.errors import StartupError
from jitney_spec import Spec

log = logging.getLogger(__name__)

# NVIDIA's driver, the same under WSL, and AMD's.
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
_WHY_MISSING = "check the driver with nvidia-smi, and that torch is a CUDA build"


def hides_gpus(spec: Spec, choice: str, *, in_cluster: bool) -> bool:
    if choice != "auto":
        return choice == "cpu"
    return spec.gpu.count == 0 and (in_cluster or "count" in spec.gpu.model_fields_set)


async def count_gpus() -> int:
    """As torch counts them, which takes a process of its own, since the front never imports torch."""
    if not any(Path(file).exists() for file in _DRIVER_FILES):
        return 0
    script = "import torch; print(torch.cuda.device_count() if torch.cuda.is_available() else 0)"
    process = await asyncio.create_subprocess_exec(sys.executable, "-P", "-c", script, stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    return int(output.split()[-1]) if process.returncode == 0 else 0


def assign(spec: Spec, choice: str, gpus: int, *, in_cluster: bool) -> list[str]:
    """One device for each worker, given the `--device` choice and how many GPUs can be seen."""
    devices = _devices(spec, choice, gpus, in_cluster)
    return [devices[worker % len(devices)] for worker in range(spec.runtime.workers or len(devices))]


def _devices(spec: Spec, choice: str, gpus: int, in_cluster: bool) -> list[str]:
    if choice in ("cpu", "mps"):
        return [choice]
    if choice != "auto":
        index = choice.partition(":")[2]
        if int(index or 0) >= gpus:
            raise StartupError(f"--device {choice} is not there: torch sees {gpus} GPUs; {_WHY_MISSING}.")
        if index:
            return [choice]

    if gpus < spec.gpu.count:
        shortage = f"gpu.count is {spec.gpu.count}, but torch sees {gpus} GPUs"
        if in_cluster:
            raise StartupError(f"{shortage}; {_WHY_MISSING}, and whether the node needs pod.runtimeClassName.")
        log.warning("%s, so the model runs on %s.", shortage, "those" if gpus else "the CPU")
    return [f"cuda:{index}" for index in range(min(spec.gpu.count or 1, gpus))] or ["cpu"]
