"""What can be searched: choices, node types, and architectures as plain data."""
