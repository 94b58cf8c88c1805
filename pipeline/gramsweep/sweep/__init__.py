"""The sweep file, and what it still lacks in its store."""
