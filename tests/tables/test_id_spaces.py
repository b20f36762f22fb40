"""Endpoint columns of two node types are never merged without an option."""

import random

import pytest

from s3gcl_plugin.errors import InputError

ROWS = "1,2\n1,3\n2,3\n3,1\n"


@pytest.mark.parametrize(
    "header",
    [
        "userId,movieId",
        "user_id,item_id",
        "userid,itemid",
        "user,product",
        "uid,iid",
        "author,paper",
        "reviewer,review",
        "source_user,target_item",
        "user_id,user_group_id",
        "% bip unweighted",
        "# userId movieId",
    ],
)
def test_overlapping_ids_of_two_types_need_an_option(header, read_graph):
    edges = f"{header}\n{ROWS}"
    with pytest.raises(InputError, match=r"--bipartite\. .* --shared-ids\."):
        read_graph(None, edges)
    assert len(read_graph(None, edges, shared_ids=True).ids) == 3
    assert len(read_graph(None, edges, bipartite=True).ids) == 6


@pytest.mark.parametrize(
    "header",
    [
        *("source,target", "user1,user2", "follower_id,followee_id", "from_id,to_id", "id_1,id_2"),
        *("citing,cited", "FromNodeId,ToNodeId", "payer,payee", "sender,receiver", "parent,child"),
        *("user_id,friend_id", "paper_id,cited_paper_id", "protein_a,protein_b", "i,j", "0,1"),
        *("origin,destination", "txId1,txId2", "employee,manager", "SrcAddr,DstAddr", "% sym"),
        *("emp_id,mgr_id", "account,counterparty", "presynaptic,postsynaptic"),
    ],
)
def test_columns_of_one_type_need_no_option(header, read_graph):
    graph = read_graph(None, f"{header}\n{ROWS}", edge_header=None if "%" in header else 1)
    assert len(graph.ids) == 3


def test_two_types_need_no_option_if_their_ids_differ(read_graph):
    assert len(read_graph(None, "userId,movieId\nu1,m1\nu2,m1\n").ids) == 3


def test_naming_the_columns_does_not_merge_their_ids(read_graph):
    edges = "userId,movieId,rating\n1,1,5\n2,1,4\n"
    with pytest.raises(InputError, match="--bipartite"):
        read_graph(None, edges, source="userId", target="movieId")


def test_bipartite_ids_have_their_column_as_a_prefix(read_graph):
    edges = "user,film\n1,1\n2.0,1\n"
    graph = read_graph(None, edges, bipartite=True)
    assert graph.ids.text.to_pylist() == ["user:1", "user:2", "film:1"]
    assert graph.edges[0].tolist() == [[0, 1], [2, 2]]
    nodes = "id,x\nfilm:1,0.5\nuser:1,0.1\nuser:2,0.2\n"
    assert read_graph(nodes, edges, bipartite=True).edges[0].tolist() == [[1, 2], [0, 0]]


def test_the_two_options_exclude_each_other(read_graph):
    with pytest.raises(InputError, match="either --bipartite or --shared-ids"):
        read_graph(bipartite=True, shared_ids=True)


def format_cycle(header, ids):
    rows = [f"{source},{target}" for source, target in zip(ids, ids[1:] + ids[:1], strict=True)]
    return "\n".join([header, *rows])


@pytest.mark.parametrize("template", ["{}", "C{}", "0x{:x}"])
def test_random_keys_in_both_columns_are_one_id_space(template, read_graph):
    ids = list(map(template.format, random.Random(0).sample(range(10**12), 30)))
    assert len(read_graph(None, format_cycle("customer,beneficiary", ids)).ids) == 30


@pytest.mark.parametrize("step", [1, 1000])
def test_a_sequence_in_both_columns_needs_an_option(step, read_graph):
    ids = [f"C{number * step}" for number in range(30)]
    with pytest.raises(InputError, match="--bipartite"):
        read_graph(None, format_cycle("customer,product", ids))
