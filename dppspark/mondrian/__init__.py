"""The Mondrian kernel on arrays: process, features, ridge regression and width selection."""
