"""Commands about data sets. Each module has a `command`, and imports heavy code only when that runs."""
