"""The HTTP interface: what requests hold, what replies hold, and the routes between them."""
