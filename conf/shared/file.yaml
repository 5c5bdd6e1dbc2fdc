# How a file is read; null is found from the file. See docs/data.md.
header: null
separator: null  # , ; | tab blank none
decimal: null    # . or ,
quotes: null     # false makes " an ordinary character
sheet: null      # of a workbook with several
alphabet: null   # of an alignment: protein, dna or rna
skip_lines: []   # counted from 1, or from -1 at the end
keep_lines: []   # rows, although they look like totals or units
missing: null    # data.missing=[-99] for all columns, or data.missing.age=[-99,999] for one
