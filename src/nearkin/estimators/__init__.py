"""scikit-learn's neighbours estimators, on the exact engine and with fair votes."""
