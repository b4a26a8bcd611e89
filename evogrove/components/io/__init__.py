"""Reads and writes tables. `reading.py` is the way in.

`parts` lists a source's files. Each format yields pieces, which `reading` gathers into chunks. A
text file or a workbook goes through these steps: `streams` decodes it, `dialects` finds its
delimiter, `layout` its header, `delimited` or `workbooks` yields its cells as text, `data_rows`
drops the rows that are not data, and `column_types` parses numbers and booleans.
"""
