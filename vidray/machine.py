"""What this process may use of its machine, and how a process that it starts finds this same package."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from math import ceil, inf
from pathlib import Path

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS_ROOT = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Those that this process may run on, within its control group's quota. A pod is held only by the quota."""
    return ceil(min(len(os.sched_getaffinity(0)), _quota_cores()))


def share_of_cores() -> int:
    """This rank's share, where several ranks of a training job run on this machine."""
    tasks = _slurm_tasks_here()
    own = usable_cores()
    if tasks > 1:  # Slurm may have bound each task to its own cores already
        own = min(own, int(os.environ.get("SLURM_CPUS_ON_NODE", own)) // tasks)
    # Under Slurm, each of Lightning's ranks is a task.
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 0)) or (1 if tasks > 1 else _lightning_ranks_here())
    return max(own // ranks, 1)


def search_path_variables() -> dict[str, str]:
    """For a child's environment. An installed package needs none, and its folder must not precede Python's own."""
    home = Path(__file__).parents[1]
    if home.name in ("site-packages", "dist-packages"):
        return {}
    return {"PYTHONPATH": os.pathsep.join(filter(None, (str(home), os.environ.get("PYTHONPATH"))))}


def _quota_cores() -> float:
    quotas = [inf]
    for folder in _control_groups():
        with suppress(OSError, ValueError):  # without a quota it says "max"
            quota, period = map(int, (folder / "cpu.max").read_text().split())
            quotas.append(quota / period)
        with suppress(OSError, ValueError):  # the same in version 1, where it says -1
            quota, period = (int((folder / f"cpu.cfs_{name}_us").read_text()) for name in ("quota", "period"))
            quotas.append(quota / period if quota > 0 else inf)
    return min(quotas)


def _control_groups() -> Iterator[Path]:
    """This process's group for the CPU, and those above it. A container sees its own as the topmost."""
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (_GROUPS_ROOT / controllers / group for group in (own, *own.parents))


def _slurm_tasks_here() -> int:
    """srun counts the tasks of each node as in `4(x3),2`."""
    counts = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    by_node = [int(count) for count, nodes in counts for _ in range(int(nodes or 1))]
    node = int(os.environ.get("SLURM_NODEID", 0))
    return by_node[node] if node < len(by_node) else 1


def _lightning_ranks_here() -> int:
    """It says only how many there are in all. It runs one for each GPU."""
    if "LOCAL_RANK" not in os.environ:
        return 1
    ranks = int(os.environ.get("WORLD_SIZE", 1))
    gpus = sys.modules["torch"].cuda.device_count() if "torch" in sys.modules else 0
    return min(ranks, gpus or ranks)
