"""Fixed-point arithmetic and quantization."""

__all__: list[str] = []
