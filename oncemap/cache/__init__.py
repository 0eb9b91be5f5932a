"""Bytes and records. Only this package spells the names of a store's folders.

home       a cache's place and settings, which opens its ``store/``; ``upkeep/`` lists, checks and bounds it
manifest   a table as ``rows`` of objects; ``ingest`` stores one, and ``reshape`` derives one
entries    the records of finished work; ``segments`` list stored calls, and ``history`` recent runs
claims     who is doing some work now
"""
