"""A module per kind of view: how it is decoded, augmented and encoded. See `kinds`."""
