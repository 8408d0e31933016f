"""The models and rule files that are timed: seeded, and made on first use."""
