"""How scores become flags."""
