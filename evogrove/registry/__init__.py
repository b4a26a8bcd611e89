"""Packages, serves and exports our models; loads and annotates anyone's."""
