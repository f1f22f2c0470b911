"""A staging model: its card, its networks, their maps, and the decision that follows from their evidence."""
