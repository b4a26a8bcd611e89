"""Reads and writes tables. `reading.py` is the way in.

A text file or a workbook goes through these steps: `dialects` finds its delimiter, `layout` finds
its header, `delimited` or `workbooks` yields its cells as text, `data_rows` drops the rows that are
not data, and `column_types` parses numbers and booleans.
"""
