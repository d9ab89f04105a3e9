"""How alike each two members are."""
