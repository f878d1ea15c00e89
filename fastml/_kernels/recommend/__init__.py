"""Scoring items for users."""
