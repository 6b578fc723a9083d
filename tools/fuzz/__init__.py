"""Random expressions: fused against unfused, and each step against an independent reference."""
