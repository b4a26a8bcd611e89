"""Evolves features: small expressions that explain what the current vote gets wrong."""
