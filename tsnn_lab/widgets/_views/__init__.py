"""Each recipe's picture and controls."""
