"""Limits are read from folders made here, which are laid out as Linux lays out its control groups."""

import re
from pathlib import Path

import jax
import pytest

from meanfield.runtime import resources
from verification.cli.workers import share_cores

GB = 10**9
V1 = "5:cpuset:/other\n4:cpu,cpuacct:/job/step\n3:memory:/job/step\n0::/"


@pytest.fixture
def groups(tmp_path, monkeypatch):
    def lay_out(memberships, files):
        for name, text in (files | {"memberships": memberships}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(resources, "MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(resources, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(resources, "memory_limit", resources.memory_limit.__wrapped__)
    monkeypatch.setattr(resources, "_cpu_quota", resources._cpu_quota.__wrapped__)
    monkeypatch.setattr(resources, "cores", lambda: list(range(8)))
    return lay_out


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/job/step", {"job/memory.max": GB, "job/step/memory.max": "max"}),
        (V1, {"memory/job/memory.limit_in_bytes": GB, "memory/job/step/memory.limit_in_bytes": 2**63 - 4096}),
        (V1, {"memory/memory.limit_in_bytes": GB}),  # A container sees its own group as the root.
    ],
)
def test_a_memory_cap_is_seen_and_limits_the_workers(groups, memberships, files):
    groups(memberships, files)
    assert resources.memory_limit() == GB
    assert share_cores(claims=9) == [(list(range(8)), 8)]


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/job/step", {"job/cpu.max": "200000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        (V1, {"cpu/job/cpu.cfs_quota_us": 150000, "cpu/job/cpu.cfs_period_us": 50000}, 3),
        (V1, {"cpu/job/cpu.cfs_quota_us": -1, "cpu/job/cpu.cfs_period_us": 50000}, 8),
    ],
)
def test_a_cpu_quota_limits_workers_and_threads(groups, memberships, files, expected, monkeypatch):
    groups(memberships, files)
    monkeypatch.setattr(resources, "memory_limit", lambda: 100 * GB)
    assert len(share_cores(claims=9)) == expected
    assert sum(threads for _, threads in share_cores(claims=2)) == expected


@pytest.mark.parametrize(
    ("variables", "joins"),
    [({}, False), ({"SLURM_STEP_NUM_TASKS": "1"}, False), ({"SLURM_STEP_NUM_TASKS": "4"}, True)],
)
def test_the_manuals_job_waits_for_other_processes_only_under_srun(variables, joins, monkeypatch):
    manual, calls = (Path(__file__).parents[3] / "docs/large-runs.md").read_text(), []
    monkeypatch.delenv("SLURM_STEP_NUM_TASKS", raising=False)
    for name, value in (variables | {"SLURM_JOB_ID": "7"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(jax.distributed, "initialize", lambda: calls.append(None))
    exec(re.search(r"import os, jax\n.*?initialize\(\)", manual, re.DOTALL)[0], {})
    assert bool(calls) == joins
