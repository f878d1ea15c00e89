"""The inner loops of kernel methods other than support vector machines."""
