"""Ways to split rows: at random, by squares of a map, or as the user brings them."""
