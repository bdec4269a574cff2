"""Expressions and functions as trees: parsing, lowering, types, checks and evaluators."""
