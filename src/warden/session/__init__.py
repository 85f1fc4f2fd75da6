"""Wiring: builds the guards for one run, and starts the program behind them."""
