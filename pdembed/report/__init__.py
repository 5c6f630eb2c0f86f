"""Tables become text, figures and HTML. Nothing here computes a result."""
