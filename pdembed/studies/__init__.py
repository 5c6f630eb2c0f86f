"""Everything that fits or scores models to answer a question."""
