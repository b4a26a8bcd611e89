"""What is predicted and how it is scored: labels, weights, metrics, goals and decisions."""
