"""Clustering by joining near rows: DBSCAN and linkage."""
