"""The dual solver behind every support vector machine, and the problems it is given."""
