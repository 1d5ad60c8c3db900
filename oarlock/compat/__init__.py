"""Shims that ``oarlock run`` installs for scripts written for PARL. No other command uses them."""
