"""The number of threads keeps to affinity, to control groups and to the setting."""

import os

import pytest

from sampan.runtime import control_groups, processors

SECOND, FIRST = "cgroup2 cgroup2 rw", "cgroup cgroup rw,cpu,cpuacct"
OTHER = "cgroup cgroup rw,cpuset"


@pytest.mark.parametrize(
    ("membership", "root", "mounted", "quotas", "expected"),
    [
        ("", "/", SECOND, {"": 1}, 8),
        ("0::/", "/", SECOND, {}, 8),
        ("0::/", "/", SECOND, {"": None}, 8),
        ("0::/", "/", SECOND, {"": 1.5}, 2),
        ("0::/pod/app", "/", SECOND, {"pod": 3, "pod/app": None, "other": 1}, 3),
        ("0::/pod/app", "/", SECOND, {"pod": 3, "pod/app": 5}, 3),
        ("0::/pod/my app:1", "/", SECOND, {"pod": 3, "pod/my app:1": 2}, 2),
        ("0::/my pod/app", r"/my\040pod", SECOND, {"": 6, "app": 4}, 4),
        ("0::/../other", "/", SECOND, {"": 1}, 8),
        ("1:cpu,cpuacct:/", "/", FIRST, {"": None}, 8),
        ("1:cpu,cpuacct:/", "/", FIRST, {"": 0.5}, 1),
        ("2:cpuset:/\n1:cpu,cpuacct:/pod/app\n0::/", "/", FIRST, {"pod": 3, "pod/app": None}, 3),
        ("1:cpu,cpuacct:/docker/abc", "/docker/abc", FIRST, {"": 2}, 2),
        ("1:cpu,cpuacct:/docker/abc/job", "/docker/abc", FIRST, {"": 6, "job": 4}, 4),
        ("1:cpu,cpuacct:/docker/abc", "/docker/other", FIRST, {"": 2}, 8),
        ("1:cpu,cpuacct:/", "/", OTHER, {"": 2}, 8),
    ],
)
def test_the_default_keeps_to_the_tightest_quota_around_the_process(
    membership, root, mounted, quotas, expected, tmp_path, monkeypatch
):
    for group, share in quotas.items():
        (folder := tmp_path / "all groups" / group).mkdir(parents=True, exist_ok=True)
        quota = share and int(share * 100000)
        if mounted == SECOND:
            (folder / "cpu.max").write_text(f"{quota or 'max'} 100000\n")
        else:
            (folder / "cpu.cfs_quota_us").write_text(f"{quota or -1}\n")
            (folder / "cpu.cfs_period_us").write_text("100000\n")
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / "mountinfo").write_text(
        "27 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"36 27 0:32 {root} {tmp_path}/all\\040groups rw shared:9 - {mounted}\n"
    )
    monkeypatch.setattr(control_groups, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8)), raising=False)
    monkeypatch.delenv(processors.SETTING, raising=False)
    assert processors.thread_count() == expected


def test_the_setting_wins_up_to_the_processors_and_must_be_a_count(monkeypatch):
    monkeypatch.setattr(processors, "usable_processors", lambda: 8)
    monkeypatch.setenv(processors.SETTING, "5")
    assert [processors.thread_count(wanted) for wanted in (None, 7, 10)] == [5, 7, 8]
    monkeypatch.setenv(processors.SETTING, "16")
    assert processors.thread_count() == 8
    monkeypatch.setenv(processors.SETTING, "all")
    with pytest.raises(ValueError, match="SAMPAN_NUM_THREADS must be a whole number.*'all'"):
        processors.thread_count()
