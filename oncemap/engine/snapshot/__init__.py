"""Snapshots. ``passes.py`` is one pass from top to bottom.

choosing    the kind of a source: ``sources`` runs generators, and ``indexed`` maps over indexable objects
recording   packed items into one manifest       settings   how they are stored and read back
replay      stored items, in order or by shard   rows       stored items as a table
"""
