"""How an option is declared, and the options that a request and a stored run have in common."""
