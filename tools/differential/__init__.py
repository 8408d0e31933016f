"""A differential tester: converts and repairs seeded random graphs, and compares the results with the originals."""
