"""A generated news site on which to show the product."""
