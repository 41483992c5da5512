"""A formula's syntax, its terms and their encoding."""
