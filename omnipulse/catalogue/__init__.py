"""Track storage in SQLite, its search indexes, and the queries over them."""
