"""From a GS and an RS image to the sharp frames behind them."""
