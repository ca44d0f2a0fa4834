"""Readers: arrays, folders, tables and streams → examples with the user's own labels."""
