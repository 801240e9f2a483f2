"""The urn driver, which moves one row at a time, and its similarities and experts."""
