"""Recipes and their locks: the model, reading and writing."""
