"""The size limits of a table."""

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.machine import get_usable_memory

MAX_CATEGORIES = 1_000
"""The maximum number of categories in one column, and of classes."""
MAX_FEATURES = 100_000
"""The maximum number of columns, and of features other than the terms of text."""
MAX_TEXT_LENGTH = 1_000_000
"""The maximum number of characters in one cell of text."""
MAX_TERMS = 50_000
"""The maximum number of terms of all text columns together."""
MAX_COMMON_TERMS = 4_096
"""The maximum number of those terms that the encoder reads."""


def check_memory(byte_count: int, description: str) -> None:
    """Raise :class:`InputError` if `byte_count` exceeds half of this machine's memory.

    Args:
        byte_count: The size of the planned allocation.
        description: What would be allocated, as the subject of the error message.
    """
    limit = get_usable_memory().total // 2
    if byte_count > limit:
        raise InputError(
            f"{description} would take {byte_count / 2**30:,.1f} GiB. "
            f"The limit is half of this machine's memory, {limit / 2**30:,.1f} GiB."
        )
