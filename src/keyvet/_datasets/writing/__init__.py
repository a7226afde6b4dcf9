"""Write repaired suites back as they came: `columns` gives a row's new values, and `data` the whole file with them."""
