"""A module per file format: bytes to tables, arrays, images and meshes."""
