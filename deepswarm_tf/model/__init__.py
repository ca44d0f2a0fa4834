"""A spec → a Keras model: networks, blends and exports."""
