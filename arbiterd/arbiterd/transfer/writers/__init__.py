"""One module for each format of export. `write(reading, ids)` yields the document in small parts."""
