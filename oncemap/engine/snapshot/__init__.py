"""Snapshots. ``passes.py`` is one pass from top to bottom.

choosing    the kind of a source: ``sources`` runs generators, and ``indexed`` maps over indexable objects
turns       who draws random numbers, the source or its consumer
replay      stored items: in order, by shard, or as a table
"""
