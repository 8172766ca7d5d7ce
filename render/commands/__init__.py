"""Commands about scans. Each module has a `command`, and imports heavy code only when that runs."""
