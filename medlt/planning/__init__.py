"""From what the user asked for, and what the data is like, to one recipe that nothing reinterprets later."""
