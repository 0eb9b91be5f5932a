"""The store, Dataset, and the map executor."""
