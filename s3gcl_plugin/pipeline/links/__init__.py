"""Link prediction: candidates from short paths and nearest neighbours, and a learned ranking."""
