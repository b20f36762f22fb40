"""Grid search: parsing a grid file, running its points on workers, and summarizing them."""
