"""The pure-Python twin of each core file, under the same names and with the same bits."""
