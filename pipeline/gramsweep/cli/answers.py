"""The commands that turn arrays and stores into tables and figures."""
