"""What every estimator shares: scikit-learn's protocol, and the checks of input and parameters.

This is the only package that imports scikit-learn.
"""
