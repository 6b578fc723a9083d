"""The built-in functions. Each one's lowering, derivative, bound and doc stand together."""
