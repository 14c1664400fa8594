import pytest

from pgm.core.memory import control_group_caps


@pytest.mark.parametrize(
    ("listing", "files", "caps"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "4096\n"}, (4096,)),
        ("5:cpu:/a\n4:memory:/docker/hidden", {"memory/memory.limit_in_bytes": "2048\n"}, (2048,)),
        ("0::/", {}, ()),
    ],
    ids=["an outer group's cap", "a container that sees only its own group", "no cap"],
)
def test_the_caps_of_control_groups_are_found(tmp_path, listing, files, caps):
    for name, text in {"proc/self/cgroup": listing, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert control_group_caps(tmp_path) == caps
