"""Quoting users' values in error and log messages."""

_MAX_QUOTED_LENGTH = 40


def quote_value(value: str) -> str:
    """Quote `value`, truncated and with its control characters escaped."""
    if len(value) > _MAX_QUOTED_LENGTH:
        value = f"{value[:_MAX_QUOTED_LENGTH]}..."
    return repr(value)


def quote_values(values: list[str], max_count: int = 6) -> str:
    """Quote the first `max_count` of `values`, and count the remainder."""
    quoted = ", ".join(map(quote_value, values[:max_count]))
    if len(values) > max_count:
        quoted += f" and {len(values) - max_count:,} more"
    return quoted
