"""Tables of numbers as people save them. No row is dropped, and every error names its line.

`reader` puts the steps together: `lines`, `delimiter`, `rows`, `header`, `columns` and `cells`.
"""
