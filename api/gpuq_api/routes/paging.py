"""Pages of runs. A cursor is the id of the last run of the page before."""

from typing import Literal

from gpuq.base import units

CURSOR = r"^[0-9]{1,12}$"

Order = Literal["oldest", "newest"]


def ids_after(cursor: str | None, order: Order) -> tuple[int, int]:
    """Returns the lowest and the highest id that the page may have."""
    if cursor is None:
        return 1, units.MAX_ID
    return (1, int(cursor) - 1) if order == "newest" else (int(cursor) + 1, units.MAX_ID)


def next_cursor(ids: list[int], page_size: int) -> str | None:
    return str(ids[page_size - 1]) if len(ids) > page_size else None
