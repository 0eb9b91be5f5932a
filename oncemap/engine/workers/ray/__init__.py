"""Lanes on a Ray cluster.

lanes         this end: it starts actors, gives them units, and replaces and releases them
cluster       whether the cluster has room for an actor, or ever can
actor         the far end
surroundings  what an actor is given in place of what a child process inherits
"""
