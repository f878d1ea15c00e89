"""Drivers for rows that lie in blocks elsewhere, and are reached only through pure tasks."""
