"""The memory and the cores that this process may use, within a container or a Slurm job too."""

import contextlib
import functools
import math
import os
import resource
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax

MEMBERSHIPS = Path("/proc/self/cgroup")
CONTROL_GROUPS = Path("/sys/fs/cgroup")


@functools.cache
def memory_limit() -> int:
    """In bytes, the least of the machine's memory, `ulimit`, and the caps of the control groups."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for group in _control_groups("memory"):
        limits += _integers(group, "memory.max", "memory.limit_in_bytes")
    return min(limit for limit in limits if limit > 0)


def device_memory_limit(devices: Sequence[jax.Device] | None = None) -> float:
    """In bytes, the least that JAX may allocate on any of `devices`, or on the first. A CPU has no limit of its own."""
    reports = (device.memory_stats() or {} for device in devices or jax.local_devices()[:1])
    return min(report.get("bytes_limit", math.inf) for report in reports)


def on_accelerator() -> bool:
    """Whether JAX runs on a GPU or the like, which wants few large operations where a CPU wants small ones."""
    return jax.default_backend() != "cpu"


def cores() -> list[int]:
    """The numbers of the cores on which this process may run."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def cpu_limit() -> int:
    """How many of `cores` can be busy at once. A quota, as from `docker run --cpus`, hides none of them."""
    return int(min(len(cores()), _cpu_quota()))


@functools.cache
def _cpu_quota() -> float:
    limits = [math.inf]
    for group in _control_groups("cpu"):
        match _integers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(max(1, round(quota / period)))
    return min(limits)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's groups and of their parents, in cgroup v2 and v1."""
    with contextlib.suppress(OSError):  # Only Linux has control groups.
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                path, root = Path(group.lstrip("/")), CONTROL_GROUPS / (controllers and controller)
                yield from (root / folder for folder in (path, *path.parents))


def _integers(folder: Path, *names: str) -> list[int]:
    """Those in the files that exist. No limit is written as "max" or -1, and gives none."""
    words = (word for name in names for file in folder.glob(name) for word in file.read_text().split())
    return [int(word) for word in words if word.isdigit()]
