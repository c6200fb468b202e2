"""Encoders, fusion networks and the papers' networks. Nothing here knows of files."""
