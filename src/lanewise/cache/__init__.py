"""The one answer to "may this call reuse that trace?"."""
