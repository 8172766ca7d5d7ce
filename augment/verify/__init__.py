"""`augment verify`: find damage in an output folder. docs/checking.md lists the checks."""
