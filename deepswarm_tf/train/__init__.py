"""The training loop and the closed-form fit. Only `orders` and `device` import without Keras."""
