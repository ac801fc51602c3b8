"""The interface of scikit-sparse 0.4.16, for real matrices."""
