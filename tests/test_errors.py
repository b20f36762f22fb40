import pytest

from s3gcl_plugin.errors import ErrorCollector, InputError, format_table_option, use_option_syntax


@pytest.mark.parametrize(
    ("syntax", "expected"),
    [
        ("python", "TableOptions(edge_header=0)"),
        ("command", "--edge-header 0"),
        ("config", "files.edge_header 0"),
    ],
)
def test_table_option_is_formatted_in_the_active_syntax(syntax, expected):
    with use_option_syntax(syntax):
        assert format_table_option("edge_header", 0) == expected


def test_collector_deduplicates_and_truncates_its_messages():
    collector = ErrorCollector()
    collector.raise_if_any()
    for message in ("first", "first", "second", "third"):
        with collector.collect():
            raise InputError(message)
    with pytest.raises(InputError, match=r"^first\nsecond\nThere are more errors\.$"):
        collector.raise_if_any(max_count=2)
