"""Builds the wheel and the archive."""
