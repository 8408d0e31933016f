"""Probes real runtimes to generate the built-in target tables, and measures our agreement with them."""
