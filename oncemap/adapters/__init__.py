"""File formats and other libraries, in and out. Each is imported on use."""
