"""What a user should know about a fit."""
