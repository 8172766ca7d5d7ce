"""`augment report`: one HTML page about an output folder."""
