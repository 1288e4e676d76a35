"""Table readers, schema inference, cell parsers and feature encoding."""
