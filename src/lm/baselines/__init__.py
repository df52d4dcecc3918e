"""Models to measure the LSTM against."""
