"""YAML → validated, frozen, typed objects."""
