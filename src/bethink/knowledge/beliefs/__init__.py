"""What is true: attributes, claims, the belief filter, entities and conflicts."""
