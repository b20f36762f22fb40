from itertools import combinations, product

import pandas as pd
import pytest

from s3gcl_plugin.errors import InputError

GENRES = ["Action", "Comedy", "Drama", "Horror", "War"]
GENRE_LISTS = [list(genres) for size in (1, 2, 3) for genres in combinations(GENRES, size)]
MESSAGE = r"row \d+, column 'label': .* several labels .* --task 'classes'"


@pytest.mark.parametrize(
    "convert", [list, str, *(separator.join for separator in ("|", ";", ", ", "/", " + ", " "))]
)
@pytest.mark.parametrize("repeat_count", [1, 4])
def test_several_labels_per_node_are_rejected(convert, repeat_count, read_graph):
    nodes = pd.DataFrame({"label": list(map(convert, GENRE_LISTS * repeat_count))})
    with pytest.raises(InputError, match=MESSAGE):
        read_graph(nodes, "0,1")
    assert len(read_graph(nodes, "0,1", task="classes").classes) == len(GENRE_LISTS)


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", "a|b"],
        ["a;b", "a;c", "b;c"],
        ["['a', 'b']", "['c']"],
        ["[1, 2]", "[2]", "[1]"],
        ["1|2", "2", "1"],
        *(["a", "b", "c", *map(mark.join, combinations("abc", 2))] for mark in "/+_- "),
    ],
)
def test_a_few_combinations_are_rejected(labels, read_graph):
    with pytest.raises(InputError, match=MESSAGE):
        read_graph(pd.DataFrame({"label": labels * 5}), "0,1")


@pytest.mark.parametrize(
    "labels",
    [
        ["Paris, TX", "Austin, TX", "Paris, France", "Lyon, France", "Austin, MN"],
        ["Washington, DC", "Seattle, Washington", "New York, New York", "Albany, New York"],
        ["America/New_York", "America/Chicago", "Europe/Paris", "UTC"],
        ["R&D", "Sales", "Marketing", "Sales & Marketing"],
        ["Sports", "Sports|Golf", "Sports|Tennis", "News", "News|World"],
        list(map("|".join, product(["male", "female"], ["young", "old"]))),
        ["(0, 10]", "(10, 20]", "(20, 30]", "(30, 40]", "(40, 50]"],
        ["1", "2", "3", "4", "1-2", "2-3", "3-4"],
        ["north", "south", "east", "west", "north-east", "north-west", "south-east"],
        ["very good", "good", "bad", "very bad"],
        [" ".join(pair).strip() for pair in product(["", "light", "dark"], GENRES)],
        [["a"], ["b"]],
    ],
)
def test_classes_that_contain_a_separator_are_accepted(labels, read_graph):
    assert len(read_graph(pd.DataFrame({"label": labels * 5}), "0,1").classes) == len(labels)
