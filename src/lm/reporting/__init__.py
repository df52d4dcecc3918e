"""Plots, pages and tables, made from what is in a run or sweep folder."""
