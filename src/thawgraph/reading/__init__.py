"""What users hand to `run`, `predict` and `serve`: cells of tables, JSON, pictures, and patterns of paths."""
