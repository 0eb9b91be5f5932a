"""Looking after a cache: what it holds, what is damaged, and what can go. A hit imports none of this."""
