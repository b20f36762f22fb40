"""Deciding whether the two endpoint columns share their ids, and separating them if not."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.column_names import split_name
from s3gcl_plugin.tables.messages import quote_value
from s3gcl_plugin.tables.parsing.id_column import is_id_name
from s3gcl_plugin.tables.parsing.ids import normalize_integers
from s3gcl_plugin.tables.reading.delimited import TextOrigin

# Words that say nothing about the type of a node.
_ID_WORDS = "ids?|idx|index|key|name|no|num|number|code|symbol|[ug]uid|node|vertex|column|col|edge"
_DIRECTIONS = (
    "source|target|src|dst|dest|destination|tgt|trg|from|to|origin|start|end|head|tail|left|right"
)
_POSITIONS = "a|b|in|out|first|second|one|two|old|new|prev|next|other|row|home|away|unnamed"
_UNTYPED_WORD = re.compile(f"({_DIRECTIONS})?({_ID_WORDS})*|{_POSITIONS}")
# A node's role relative to another node of the same type.
_RELATIVE_ROLE = re.compile(
    r"(friend|follow|neighbo|parent|child|manager|supervisor|boss|report|mentor|contact|peer"
    r"|partner|colleague|coauthor|collaborator|refer|invit|cit(e|ing|ation)|similar|related|link"
    r"|depend|trust|mention|retweet|repl|predecessor|successor|ancestor|descendant|opponent"
    r"|sender|receiver|recipient|mgr|counterpart|synonym|(pre|post)synaptic|alter$|ego$).*"
)
_SAME_TYPE_PAIRS = (
    *({"u", "v"}, {"v", "w"}, {"i", "j"}, {"x", "y"}, {"s", "t"}, {"s", "d"}, {"h", "t"}),
    *({"buyer", "seller"}, {"winner", "loser"}, {"lender", "borrower"}, {"subject", "object"}),
    *({"departure", "arrival"}, {"pickup", "dropoff"}, {"exporter", "importer"}, {"pre", "post"}),
    *({"predator", "prey"}, {"bait", "prey"}, {"debtor", "creditor"}, {"white", "black"}),
)
_ROLE_SUFFIX = re.compile(r"(.{3,}?)(er|or|ee|ed|ing|a|b)")
_BIPARTITE_COMMENT = re.compile(r"%\s*bip\b")  # KONECT's
_MIN_STEP_COUNT = 10
_MAX_MEDIAN_STEP = 100  # in multiples of the sequence's increment


def check_shared_ids(endpoints: tuple[Column, Column], has_node_table: bool) -> None:
    """Raise :class:`InputError` if the columns hold two node types whose ids overlap."""
    source, target = endpoints
    comments = source.origin.comments if isinstance(source.origin, TextOrigin) else ()
    is_declared = any(map(_BIPARTITE_COMMENT.match, comments))
    names = _find_commented_names(comments) if source.name == "column 1" else None
    names = names or (source.name, target.name)
    if not is_declared and (has_node_table or not has_two_node_types(*names)):
        return

    source_ids, target_ids = (_list_distinct_ids(column) for column in endpoints)
    shared_ids = source_ids.filter(pc.is_in(source_ids, target_ids))
    if not len(shared_ids):
        return
    # Two id spaces coincide by chance only if both are numbered.
    fewer_ids, more_ids = sorted([source_ids, target_ids], key=len)
    is_mostly_shared = 2 * len(shared_ids) >= len(fewer_ids)
    if not is_declared and is_mostly_shared and not _are_numbered(more_ids):
        return
    if is_declared:
        reason = "its comment '% bip' declares two node types"
    else:
        reason = f"{quote_value(names[0])} and {quote_value(names[1])} may be two node types"
    raise InputError(
        f"{source.origin.name}: {reason}, but ids occur in both columns: {len(shared_ids):,}, "
        f"such as {quote_value(shared_ids[0].as_py())}. If such an id means two different nodes, "
        f"give {format_table_option('bipartite', True)}. If it means one node, give "
        f"{format_table_option('shared_ids', True)}."
    )


def has_two_node_types(source_name: str, target_name: str) -> bool:
    """Return whether two column names denote different types, as `userId` and `movieId` do."""
    source_type = _extract_type_word(source_name)
    target_type = _extract_type_word(target_name)
    types = {source_type, target_type}
    if len(types) == 1 or "" in types or types in _SAME_TYPE_PAIRS:
        return False
    if any(map(_RELATIVE_ROLE.fullmatch, types)):
        return False
    source_role = _ROLE_SUFFIX.fullmatch(source_type)
    target_role = _ROLE_SUFFIX.fullmatch(target_type)
    return not (source_role and target_role and source_role[1] == target_role[1])


def add_type_prefix(ids: pa.Array, node_type: str) -> pa.Array:
    """Return `ids` in the form `user:3`. A blank id stays blank."""
    prefixed_ids = pc.binary_join_element_wise(node_type, normalize_integers(ids), ":")
    return pc.if_else(pc.equal(ids, ""), "", prefixed_ids)


def separate_id_space(column: Column, node_type: str) -> Column:
    """Return `column` with :func:`add_type_prefix` applied to each cell."""
    encoded = column.to_dictionary()
    prefixed_ids = add_type_prefix(encoded.dictionary, node_type)
    return replace(column, cells=prefixed_ids.take(encoded.indices))


def _are_numbered(ids: pa.Array) -> bool:
    """Return whether most `ids` end in the numbers of a sequence, unlike names and random keys."""
    matches = pc.extract_regex(ids, r"(?P<number>\d{1,18})\D*$").drop_null()
    prefix_count = len(pc.replace_substring_regex(ids, r"\d+", "").unique())
    if 2 * len(matches) < len(ids) or prefix_count > max(1, len(ids) / 2):
        return False
    numbers = pc.struct_field(matches, "number").cast(pa.int64()).to_numpy()
    steps = np.diff(np.unique(numbers))
    if len(steps) < _MIN_STEP_COUNT:
        return True
    return bool(np.median(steps) <= _MAX_MEDIAN_STEP * np.gcd.reduce(steps))


def _extract_type_word(name: str) -> str:
    """Return the last word of `name` that may be a type, as `user` in `from_user_id`, or ''."""
    words = split_name(re.sub(r"\d+", " ", name))
    typed_words = [word for word in words if not _UNTYPED_WORD.fullmatch(word)]
    if not typed_words:
        return ""
    return re.sub(r"^(src|dst|source|target)|(?<=.)id$", "", typed_words[-1])


def _find_commented_names(comments: tuple[str, ...]) -> tuple[str, str] | None:
    """Return the names in a last comment such as `# userId movieId rating`."""
    words = re.findall(r"\w+", comments[-1]) if comments else []
    if len(words) >= 2 and is_id_name(words[0]) and is_id_name(words[1]):
        return words[0], words[1]
    return None


def _list_distinct_ids(column: Column) -> pa.Array:
    return normalize_integers(column.to_dictionary().dictionary).unique()
