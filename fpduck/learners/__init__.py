"""Learners, folds, stacking and metrics. Arrays go in and come out; nothing here knows of bags."""
