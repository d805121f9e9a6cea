"""The classifiers that are taught: linear, scikit-learn's, and networks."""
