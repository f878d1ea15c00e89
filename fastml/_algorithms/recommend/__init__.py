"""Drivers for recommenders."""
