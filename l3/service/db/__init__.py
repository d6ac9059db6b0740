"""These modules hold the database's tables, connections and lookups."""
