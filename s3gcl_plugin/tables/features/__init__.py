"""The encoders that convert a column to features, and the choice of one for each column."""
