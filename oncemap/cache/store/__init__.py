"""Where bytes are kept: objects and records in a folder or at a URL."""
