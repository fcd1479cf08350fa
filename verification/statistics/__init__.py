"""Error bars, fitted rates and distances."""
