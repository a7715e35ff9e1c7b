"""Tables, box geometry and the utilities that every layer shares."""
