"""What several jobs compute from a model's predictions: findings, changes and reasons."""
