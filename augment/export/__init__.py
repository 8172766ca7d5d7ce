"""`augment export`: an output folder in other training formats. docs/export.md describes them."""
