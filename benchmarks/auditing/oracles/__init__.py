"""Known solutions. Nothing here imports the product or JAX, so a fault cannot be on both sides."""
