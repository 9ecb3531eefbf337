"""Downloading a public, labelled data set."""
