"""The `augment height` group, which imports heavy code only when one of its commands runs."""
