"""What is joined: seeded inputs, and the rows that name them, as data."""
