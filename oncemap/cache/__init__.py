"""Bytes and records. Only this package spells the names of a store's folders.

home       a cache's place and settings, which opens its ``store/``; ``upkeep/`` lists, checks and bounds it
manifest   a table as ``rows`` of objects; ``ingest`` stores one, ``packs`` many small ones; ``reshape`` derives one
entries    the records of finished work; ``segments`` list stored calls, ``summaries`` segments, and ``history`` runs
runs       the record behind a history, with its journal; ``scripts`` says which runs belong together
arguments  whether a memoized call is a new one; ``lineage`` what made a table that has no entry
passing    tables that a stream holds in memory, as if they were stored
inputs     what entries and segments keep of the world outside their keys
lists      long lists in entries, which share their objects
acceptances  which keys the user has bound to which
claims     who is doing some work now; on a ``board``, those who share it say which part is theirs
"""

from oncemap.cache.claims import Claim, claim_on
from oncemap.cache.history import History, Reason
from oncemap.cache.home import Access, Home
from oncemap.cache.ingest import ShardWriter, combine, storable, store_tables
from oncemap.cache.manifest import Column, Manifest, schema_from_text, schema_to_text
from oncemap.cache.positions import get_positions, put_positions
from oncemap.cache.reshape import positions_in
from oncemap.cache.rows import Piece, Rows
from oncemap.cache.store.store import SHARD_BYTES, Record, Ref, Store
