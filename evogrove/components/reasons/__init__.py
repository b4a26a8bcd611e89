"""Why a model gives one row its score: Shapley values, their background and their wording."""
