"""The HTML report's markup, style and script."""
