"""The interface of a prediction head, and the linear head."""
