"""Parsing cells as numbers, dates, ids, edges and labels."""
