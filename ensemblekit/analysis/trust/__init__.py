"""How far each prediction of a blend can be trusted."""
