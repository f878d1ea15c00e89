"""Drivers of decision trees and their ensembles."""
