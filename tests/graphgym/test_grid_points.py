import pytest

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.grid.points import read_grid


@pytest.fixture
def parse_grid(tmp_path):
    def parse_text(text):
        (tmp_path / "grid.txt").write_text(text, encoding="utf-8")
        return read_grid(tmp_path / "grid.txt", "base")

    return parse_text


def test_blocks_are_concatenated_and_share_no_values(parse_grid):
    points = parse_grid(
        "# first\na.x x [1,2]\n#b.z z [9]\nb.y y ['u', 'v']  # why\n\n\nc z [1e-5]\n"
    )
    assert [(point.name, point.settings) for point in points] == [
        ("base-x=1-y=u", {"a.x": 1, "b.y": "u"}),
        ("base-x=1-y=v", {"a.x": 1, "b.y": "v"}),
        ("base-x=2-y=u", {"a.x": 2, "b.y": "u"}),
        ("base-x=2-y=v", {"a.x": 2, "b.y": "v"}),
        ("base-z=1e-05", {"c": 1e-5}),
    ]


def test_a_repeated_point_runs_once(parse_grid):
    assert [point.name for point in parse_grid("a x [1,2]\n\na x [2]")] == ["base-x=1", "base-x=2"]


def test_each_value_gives_a_unique_and_safe_directory_name(parse_grid):
    values = ["../up", "a/b", "a%2Fb", "a-y=b", "a\\b", "\0", "", "é" * 300, "é" * 301, [0.6, 0.4]]
    names = [point.name for point in parse_grid(f"a x {values!r}")]
    assert len(set(names)) == len(values)
    assert all(len(name.encode()) <= 200 and name.count("=") == 1 for name in names)
    assert not set("".join(names)) & set("/\\\0")
    assert names[-1] == "base-x=0.6, 0.4"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "has 0 points"),
        ("a x [1]\nb [1]", "line 2: expected"),
        ("a x []", "line 1: expected"),
        ("a x 3", "line 1: expected"),
        ("a x [relu]", "line 1: expected"),
        ("a x [1]\na y [2]", "line 2: this block already has a"),
        ("a x [1]\nb x [2]", "or the alias x"),
        ("a x [1]\n\nb x [1]", "would share the directory base-x=1"),
        ("".join(f"k{i} a{i} [0,1]\n" for i in range(40)), "1,099,511,627,776 points"),
    ],
)
def test_an_invalid_grid_file_raises_a_specific_error(parse_grid, text, message):
    with pytest.raises(InputError, match=message):
        parse_grid(text)
