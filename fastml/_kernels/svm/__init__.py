"""Sequential minimal optimisation, and the votes of one-vs-one machines."""
