"""One module or folder per format. `table.py` lists them."""
