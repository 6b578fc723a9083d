"""Division with a remainder."""

__all__: list[str] = []
