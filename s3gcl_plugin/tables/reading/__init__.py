"""Reading a file or a data frame as batches of named columns, without parsing the cells."""
