import os

import pytest

from depbuild.base.machine import GIB, job_count

V2, V1 = "0::/pod/job\n", "5:cpu,cpuacct:/job\n4:memory:/job\n"


@pytest.mark.parametrize(
    ("groups", "files", "memory_per_job", "expected"),
    [
        (V2, {"pod/job/cpu.max": "max 100000", "pod/job/memory.max": "max"}, 2, 64),
        (V2, {"pod/job/cpu.max": "250000 100000"}, 2, 3),
        (V2, {"pod/cpu.max": "400000 100000", "pod/job/cpu.max": "max 100000"}, 2, 4),
        (V2, {"memory.max": str(7 * GIB)}, 2, 3),  # as seen from inside a container
        (V2, {"pod/job/memory.max": str(GIB)}, 2, 1),
        (V2, {}, 16, 16),
        (V1, {"cpu/job/cpu.cfs_quota_us": "-1", "cpu/job/cpu.cfs_period_us": "100000"}, 2, 64),
        (V1, {"cpu/job/cpu.cfs_quota_us": "500000", "cpu/job/cpu.cfs_period_us": "100000"}, 2, 5),
        (V1, {"memory/job/memory.limit_in_bytes": str(12 * GIB)}, 2, 6),
    ],
)
def test_jobs_on_64_cores_and_256_gib(
    tmp_path, monkeypatch, groups, files, memory_per_job, expected
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 256, "SC_PAGE_SIZE": GIB}.get)
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**texts, "proc/self/cgroup": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert job_count(memory_per_job, tmp_path) == expected
